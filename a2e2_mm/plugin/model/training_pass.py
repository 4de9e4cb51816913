"""Run the RoI head's loss on training images one at a time, each under a seed of its own.

So the result depends on neither order, batch size nor the number of ranks.
"""

from __future__ import annotations

import zlib
from typing import Any, Iterator, Sequence

from mmengine.dataset import pseudo_collate
from torch.utils.data import DataLoader

from a2e2_mm.labels.images import image_name
from a2e2_mm.plugin.data.datasets import Item
from a2e2_mm.plugin.runtime.isolation import seed_everything
from a2e2_mm.plugin.runtime.progress import progress


class _SeededImages:
    def __init__(self, items: Sequence[Item], seed: int) -> None:
        self.items, self.seed = items, seed

    def __len__(self) -> int:
        return len(self.items)

    def seed_of(self, position: int) -> int:
        return zlib.crc32(image_name(self.items[position].path).encode(), self.seed)

    def __getitem__(self, position: int) -> Any:
        seed_everything(self.seed_of(position))
        item = self.items[position]
        return item.source[item.index]


def roi_losses(model: Any, items: Sequence[Item], seed: int, workers: int) -> Iterator[int]:
    """Yield each image's position once its loss has run. Call it within ``undisturbed``."""
    images = _SeededImages(items, seed)
    loader = DataLoader(images, num_workers=workers, collate_fn=pseudo_collate)
    for position, batch in enumerate(progress(loader, "Fitting on training images")):
        seed_everything(images.seed_of(position))
        data = model.data_preprocessor(batch, True)
        samples = data["data_samples"]
        features = model.extract_feat(data["inputs"])
        # The proposals of training, without the cost of the RPN's own loss.
        proposals = model.rpn_head.predict_by_feat(
            *model.rpn_head(features),
            batch_img_metas=[sample.metainfo for sample in samples],
            cfg=model.train_cfg.get("rpn_proposal", model.test_cfg.rpn),
        )
        model.roi_head.loss(features, proposals, samples)
        yield position
