"""A mosaic of validation images against its parts, and the cost of tiling it."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from mmcv.ops import box_iou_rotated
from mmengine.structures import InstanceData

from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.tables import print_table
from benchmarks.uncertainty import calibrated

GRID, CONFIDENT = 3, 0.5


def share_found(wanted: InstanceData, among: InstanceData) -> str:
    wanted = wanted[wanted.scores > CONFIDENT]
    near = box_iou_rotated(wanted.bboxes, among.bboxes) > 0.5
    return f"{(near & (wanted.labels[:, None] == among.labels)).any(dim=1).sum()} of {len(wanted)}"


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds simd/")
    data = parser.parse_args().data
    detector, labels = calibrated(data, "simd")
    images = [cv2.imread(str(data / f"simd/val/images/{name}.jpg")) for name in labels][: GRID**2]
    parts = [detector(image).pred_instances for image in images]
    for number, part in enumerate(parts):
        part.bboxes[:, :2] += torch.tensor(divmod(number, GRID)[::-1]) * torch.tensor([640, 480])
    mosaic = np.vstack([np.hstack(images[n : n + GRID]) for n in range(0, GRID**2, GRID)])

    forward, bare = detector.model.test_step, []

    def timed(batch: dict) -> list:
        start, samples = time.process_time(), forward(batch)
        bare.append(time.process_time() - start)
        return samples

    detector.model.test_step = timed
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(path := f"{folder}/mosaic.png", mosaic)
        start = time.process_time()
        whole = detector(path).pred_instances
        ratio = (time.process_time() - start) / sum(bare)
    together = InstanceData.cat(parts)
    columns = "tiles", "parts' in the mosaic", "mosaic's in the parts", "time over forward passes"
    row = len(bare), share_found(together, whole), share_found(whole, together), ratio
    print_table(columns, [row])


if __name__ == "__main__":
    main()
