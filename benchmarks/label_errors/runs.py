"""Train on the planted labels, and collect what the tools read. Each step is done once."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from a2e2_mm.evidence.records import EVIDENCE_FILE, Detections, Evidence
from benchmarks.label_errors.plants import planted
from benchmarks.real.labels import classes_in

FOLDER = Path("work_dirs/benchmarks/label_errors")
ITERATIONS = 800  # With the backbone frozen.
# The run that the audit was developed on trains longer, and its last stage too.
DEVELOPMENT, DEVELOPMENT_ITERATIONS = ("sonar", "high"), 1200


class Run(NamedTuple):
    name: str
    rate: str

    @property
    def folder(self) -> Path:
        return FOLDER / f"{self.name}-{self.rate}"

    def files(self, data: Path) -> tuple[Path, Path]:
        """The config and the checkpoint."""
        from benchmarks.real.training import trained
        from benchmarks.verdicts.experiments import FROZEN

        labels, _ = planted(data, self.name, self.rate)
        classes = classes_in(*labels.values())
        steps, frozen = (
            (DEVELOPMENT_ITERATIONS, {}) if self == DEVELOPMENT else (ITERATIONS, FROZEN)
        )
        return trained(self.folder, data / self.name, labels, classes, steps, 0, frozen)

    def evidence(self, data: Path) -> Evidence:
        work_dir = self.folder / "diagnosis"
        if not (work_dir / EVIDENCE_FILE).exists():
            from a2e2_mm.commands.diagnose import diagnose_checkpoint

            diagnose_checkpoint(*self.files(data), work_dir, say=lambda _: None)
        return Evidence.load(work_dir)

    def training_detections(self, data: Path, evidence: Evidence) -> Detections:
        """All of them, for the peers. The evidence keeps only those where no label lies."""
        path = self.folder / "training_detections.npz"
        if not path.exists():
            np.savez(path, **_detect_on_training_images(*self.files(data)))
        with np.load(path) as saved:
            annotations = evidence.annotations
            images = np.flatnonzero(annotations.split == "train")
            index = dict(zip(annotations.image_names[images], images))
            image = np.array([index.get(name, -1) for name in saved["image"]])
            rows = np.flatnonzero(image >= 0)
            rows = rows[np.argsort(image[rows], kind="stable")]
            label, box, score = (saved[key][rows] for key in ("label", "box", "score"))
        return Detections(image[rows], label, box, score, np.full(len(rows), -1))


def _detect_on_training_images(config_file: Path, checkpoint: Path) -> dict[str, np.ndarray]:
    import torch
    from mmdet.apis import init_detector
    from mmengine.config import Config
    from mmengine.runner import Runner

    config = Config.fromfile(str(config_file))
    for key in ("ann_file", "data_prefix"):
        config.val_dataloader.dataset[key] = config.train_dataloader.dataset[key]
    model = init_detector(config, str(checkpoint), palette="random", device="cpu")
    found = []
    with torch.no_grad():
        for batch in Runner.build_dataloader(config.val_dataloader, seed=0):
            for sample in model.test_step(batch):
                own = sample.pred_instances.numpy()
                names = np.full(len(own), Path(sample.img_path).stem)
                found.append((names, own.labels, own.bboxes, own.scores))
    return dict(zip(("image", "label", "box", "score"), map(np.concatenate, zip(*found))))
