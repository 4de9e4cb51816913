"""``A2E2Dataset``: train on any label format that a2e2_mm reads, without converting it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import MMLogger

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import DIFFICULTY_THRESHOLD, collect
from a2e2_mm.labels.images import images_in
from a2e2_mm.labels.names import as_classes
from a2e2_mm.labels.reading import labelled_images, listed_images
from a2e2_mm.measure.geometry.sizes import has_no_area


def _warn(what: str, places: Sequence[str]) -> None:
    if places:
        message = f"a2e2: {len(places)} {what}, such as {'; '.join(places[:5])}"
        MMLogger.get_current_instance().warning(message)


class A2E2Dataset(BaseDataset):
    """Boxes are four corners, so load them with ``box_type='qbox'``, as for ``DOTADataset``.

    Args:
        ann_file: A folder of label files, or one file.
        label_format: Needed only where the folder holds several formats.
        image_list: A text file of image names under ``data_root``, for a split of a folder.
        diff_thr: Objects more difficult than this are ignored.
        backend_args: Accepted as in MMDetection's datasets. Labels are read from the local disk.
    """

    def __init__(
        self,
        *,
        metainfo: dict[str, Any] | None = None,
        label_format: str | None = None,
        image_list: str | None = None,
        diff_thr: int = DIFFICULTY_THRESHOLD,
        backend_args: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if not metainfo or not metainfo.get("classes"):
            raise A2E2Error("A2E2Dataset needs its classes: metainfo=dict(classes=(...)).")
        self.label_format, self.image_list, self.diff_thr = label_format, image_list, diff_thr
        self.backend_args = backend_args
        self.unread: tuple[str, ...] = ()
        for name in ("img_shape", "img_suffix"):  # Inherited from a DOTADataset, and not needed.
            options.pop(name, None)
        super().__init__(
            metainfo={**metainfo, "classes": as_classes(metainfo["classes"])}, **options
        )

    def load_data_list(self) -> list[dict[str, Any]]:
        if self.backend_args and not Path(self.ann_file).exists():
            raise A2E2Error(
                f"{self.ann_file} is not on the local disk. A2E2Dataset lists labels and images "
                "there, whatever backend_args says, so copy or mount them."
            )
        folder = Path(self.data_prefix.get("img_path") or self.data_prefix.get("img") or "")
        images = labelled_images([self.ann_file], self.label_format, folder.absolute())
        if self.image_list is not None:
            images = listed_images(images, str(Path(self.data_root or "") / self.image_list))
        labels = collect(images, self.metainfo["classes"], self.diff_thr)
        flat = has_no_area(labels.corners)
        self.unread = labels.unread
        _warn("boxes have no area and are left out", [*map(labels.where, np.flatnonzero(flat))])
        _warn("label files or objects are not read", labels.unread)
        paths = images_in(folder)
        data_list = []
        for name, listed, label_file, gsd in zip(
            labels.image_names.tolist(), labels.image_paths, labels.label_files.tolist(), labels.gsd
        ):
            path = (
                str(folder / listed) if listed and (folder / listed).is_file() else paths.get(name)
            )
            if path is None:
                raise A2E2Error(f"{label_file}: there is no image named {name} in {folder}.")
            info = dict(img_id=name, img_path=path, file_name=Path(path).name, instances=[])
            data_list.append(dict(info, label_file=label_file, gsd=float(gsd)))
        for row in np.flatnonzero(~flat):
            data_list[labels.image[row]]["instances"].append(
                dict(
                    bbox=labels.corners[row].ravel().tolist(),
                    bbox_label=int(labels.label[row]),
                    ignore_flag=int(labels.ignored[row]),
                    crowd=bool(labels.crowd[row]),
                    line=int(labels.line[row]),
                )
            )
        return data_list

    def filter_data(self) -> list[dict[str, Any]]:
        drop_empty = not self.test_mode and (self.filter_cfg or {}).get("filter_empty_gt", False)
        return [info for info in self.data_list if info["instances"] or not drop_empty]

    def get_cat_ids(self, idx: int) -> list[int]:
        return [instance["bbox_label"] for instance in self.get_data_info(idx)["instances"]]
