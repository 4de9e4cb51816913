"""Train a small Rotated RTMDet on labels with planted causes, and diagnose it.

    python -m benchmarks.one_stage SONAR

SONAR holds the images in train/images and val/images, DOTA text in planted/train and planted/val,
and oriented_rcnn_r18.pth. That detector's backbone is the start, since from ImageNet's a one-stage
head learns too slowly for a CPU.
"""

from __future__ import annotations

import sys
from pathlib import Path

from mmengine.config import Config

from a2e2_mm import diagnose_checkpoint
from a2e2_mm.labels.reading import read_labels
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.detectors import CACHE, train

FOLDER = CACHE / "one_stage"


@quiet_upstream()
def main(data: Path) -> None:
    config = Config.fromfile(str(Path(__file__).parent / "real" / "rtmdet.py"))
    classes = read_labels([data / "planted" / "train"]).classes
    for split in ("train", "val"):
        config[f"{split}_dataloader"].dataset.update(
            data_root=str(data.resolve()),
            ann_file=f"planted/{split}",
            data_prefix=dict(img_path=f"{split}/images"),
            metainfo=dict(classes=classes),
        )
    config.test_dataloader = config.val_dataloader
    config.model.bbox_head.num_classes = len(classes)
    config.load_from = str(data.resolve() / "oriented_rcnn_r18.pth")
    diagnose_checkpoint(*train(config, FOLDER), FOLDER / "diagnosis")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
