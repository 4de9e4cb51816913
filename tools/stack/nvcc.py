#!/usr/bin/env python3
"""nvcc as onedl-mmcv's build needs it: the standard torch asks for, and few translation units.

nvcc has no precompiled headers, and spends half a minute on torch's for each of 59 files. So the
first file of a group compiles the whole group, and the others compile to nothing. ``install.py``
sets ``CUDA_HOME`` and ``A2E2_STD``.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

# No two files of a group define the same name. Files that are not listed form one more group.
GROUPS = (
    "box_iou_rotated_cuda roiaware_pool3d_cuda voxelization_cuda bias_act_cuda line_nms_cuda",
    "box_iou_quadri_cuda roipoint_pool3d_cuda upfirdn2d_kernel",
    "nms_rotated_cuda sparse_indice sparse_maxpool sparse_reordering",
    "nms_quadri_cuda sparse_pool_ops_cuda spconv_ops_cuda fused_spconv_ops_cuda filtered_lrelu",
    "convex_iou carafe_cuda",
    "min_area_polygons diff_iou_rotated_cuda stack_ball_query_cuda correlation_cuda",
)


def compiled_with(source: Path) -> list[Path]:
    groups = [[source.with_name(f"{name}.cu") for name in group.split()] for group in GROUPS]
    groups.append(sorted(set(source.parent.glob("*.cu")).difference(*groups)))
    return next((group for group in groups if group[0] == source), [])


def main(arguments: list[str]) -> None:
    nvcc = str(Path(os.environ["CUDA_HOME"]) / "bin" / "nvcc")
    source = next(at for at, argument in enumerate(arguments) if argument.endswith(".cu"))
    joined = Path(arguments[arguments.index("-o") + 1]).with_suffix(".cu")
    members = compiled_with(Path(arguments[source]))
    joined.write_text("".join(f'#include "{member}"\n' for member in members))
    arguments[source] = str(joined)
    os.execv(nvcc, [nvcc, *arguments, f"-std={os.environ['A2E2_STD']}", "-w"])


if __name__ == "__main__":
    main(sys.argv[1:])
