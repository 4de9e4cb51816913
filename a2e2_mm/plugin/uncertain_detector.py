"""``inference_detector`` for images of any size, with each detection's uncertainty added."""

from __future__ import annotations

import copy
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.structures import DetDataSample
from mmdet.utils import get_test_pipeline_cfg
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData

from a2e2_mm import __version__
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import POSTERIOR_FILE
from a2e2_mm.plugin.collection import collect_evidence
from a2e2_mm.plugin.data.scene import PixelFormat, Scene
from a2e2_mm.plugin.model.held_out import as_predicted, held_out
from a2e2_mm.plugin.model.recorder import PosteriorOnDevice
from a2e2_mm.plugin.model.roi_head import RoiClassifier
from a2e2_mm.plugin.model.roi_tap import RoiTap
from a2e2_mm.plugin.runtime.loading import hook_options, load_config, load_model
from a2e2_mm.plugin.runtime.progress import progress
from a2e2_mm.settings import PathLike, Settings
from a2e2_mm.staging import staged
from a2e2_mm.uncertainty import tiles
from a2e2_mm.uncertainty.calibration import Calibration
from a2e2_mm.uncertainty.records import (
    ACTIONS,
    HELD_OUT_FILE,
    Assessed,
    Predicted,
    Uncertainty,
    joined,
    rows_of,
)
from a2e2_mm.uncertainty.resume import SavedRows

SMALLEST_TILE = 32
FORMAT_IMAGES = 16


class UncertainDetector:
    """Making one takes passes over the config's data, which ``work_dir`` keeps for next time.

    Args:
        error_rate: The share of accepted detections that may be wrong.
        tile: The side of a tile in pixels, or 0 for none. By default, an image that is larger than
            the validation images is cut into tiles of their size.
        diagnosis: A run's directory, whose posterior is used if it is of these weights.
    """

    def __init__(
        self,
        config: PathLike,
        checkpoint: PathLike,
        work_dir: PathLike,
        *,
        error_rate: float = 0.05,
        tile: int | None = None,
        diagnosis: PathLike | None = None,
        cfg_options: Mapping[str, Any] | None = None,
        trust_checkpoint: bool = False,
        say: Callable[[str], None] = print,
    ) -> None:
        if not 0 < error_rate < 1:
            raise A2E2Error(f"error_rate must be between 0 and 1, not {error_rate}.")
        if tile and tile < SMALLEST_TILE:
            raise A2E2Error(f"tile must be 0, or {SMALLEST_TILE} pixels or more, not {tile}.")
        loaded = load_config(config, cfg_options)
        if not loaded.get("val_dataloader"):
            raise A2E2Error("The config has no val_dataloader to calibrate on.")
        self.model, _ = load_model(loaded, checkpoint, trust_checkpoint)
        settings = Settings.from_options({**hook_options(loaded), "gsd": None})
        self._folder = Path(work_dir)
        folders = [Path(place) for place in (work_dir, diagnosis, Path(checkpoint).parent) if place]
        _, examination = collect_evidence(
            loaded, self.model, settings, None, saved_in=folders, say=say
        )
        self.held_out = held_out(examination, folders)
        classifier, posterior = examination.classifier, examination.posterior
        assert isinstance(classifier, RoiClassifier) and posterior is not None
        with staged(self._folder) as scratch:
            posterior.save(scratch / POSTERIOR_FILE)
            self.held_out.save(scratch / HELD_OUT_FILE)
        self.calibration = Calibration(self.held_out.regressor, self.held_out.judged, error_rate)
        self.annotations = examination.annotations
        self.classes = self.annotations.classes
        self.score_threshold = examination.settings.score_threshold
        self.tiling = tiles.Tiling.like(self.held_out.sizes, self.annotations.corners, tile)

        self._classifier = classifier
        device = self.model.data_preprocessor.device
        self._posterior = PosteriorOnDevice(posterior, device)
        self.model.cfg = Config({"test_dataloader": copy.deepcopy(loaded.val_dataloader)})
        load, *steps = get_test_pipeline_cfg(self.model.cfg)
        self._pipeline = Compose([{"type": "mmdet.LoadImageFromNDArray"}, *steps])
        items = examination.items["val"]
        paths = [item.path for item in items[:: -(-len(items) // FORMAT_IMAGES)]]
        pictures = [Compose([load])({"img_path": path})["img"] for path in paths]
        self.pixel_format = PixelFormat.of(Scene(paths[0]).sample(), pictures)

    def __call__(self, image: PathLike | np.ndarray, gsd: float | None = None) -> Any:
        """A ``DetDataSample``. With ``gsd``, box fields also come in metres, ending in ``_m``."""
        scene = self.open(image)
        if self.tiling.cuts(scene.size):
            rows, saved = range(len(self.tiling.windows(scene.size))), self.saved_rows()
            found: Any = self.assess(scene, progress(rows, "Rows of tiles"), saved)
            saved.delete_used()
            sample = self._as_sample(found, scene)
        else:
            sample, predicted = self.detect(scene.read((0, 0, *scene.size)))
            found = self.calibration.uncertainty(predicted)
        instances = sample.pred_instances
        for name in (field.name for field in fields(Uncertainty)):
            instances[name] = values = self._tensor(getattr(found, name))
            if gsd and name.startswith("box_"):
                instances[f"{name}_m"] = values[:, :4] * gsd
        instances.action = [ACTIONS[index] for index in found.action]
        return sample

    def open(self, image: PathLike | np.ndarray) -> Scene:
        return Scene(image, self.pixel_format)

    def saved_rows(self) -> SavedRows:
        made_by = __version__, self.held_out.fingerprint, self.calibration.error_rate, self.tiling
        return SavedRows(self._folder, made_by)

    def detect(self, pixels: np.ndarray) -> tuple[Any, Predicted]:
        """One forward pass: the model's own sample, and what lies behind its detections."""
        # A validation pipeline may load and pack labels, so it gets none to work on.
        batch = pseudo_collate([self._pipeline({"img": pixels, "img_id": 0, "instances": []})])
        with closing(RoiTap(self._classifier)) as tap, torch.no_grad():
            (sample,) = self.model.test_step(batch)
            (rois,) = tap.take([sample])
            return sample, as_predicted(sample, rois, self._classifier, self._posterior)

    def assess(self, scene: Scene, rows: Iterable[int], saved: SavedRows) -> Assessed:
        """The scene's detections. ``rows`` counts its rows of tiles, and may show progress."""
        parts = []
        for row in rows:
            detect = partial(self._assess_row, scene, row)
            parts.append(saved.row(scene.path, row, detect) if scene.path else detect())
        found = joined(parts)
        if not self.tiling.cuts(scene.size):
            return found
        columns = found.box, found.label, found.score, found.window
        return rows_of(found, tiles.without_repeats(*columns, scene.size))

    def _assess_row(self, scene: Scene, row: int) -> Assessed:
        windows, parts, places = self.tiling.windows(scene.size), [], []
        cut = self.tiling.cuts(scene.size)
        for window, core in zip(windows[row], tiles.cores(windows)[row]):
            _, found = self.detect(scene.read(window, self.tiling.tile if cut else None))
            if cut:
                found = replace(
                    found,
                    **{
                        name: tiles.moved(getattr(found, name), window)
                        for name in ("bboxes", "box")
                    },
                )
                found = rows_of(found, tiles.centred_in(found.box, core, tiles.JITTER))
            parts.append(found)
            places.append(np.tile(window, (len(found.box), 1)))
        return self.calibration.assess(joined(parts), np.concatenate(places))

    def _as_sample(self, found: Assessed, scene: Scene) -> Any:
        path = scene.path and str(scene.path)
        sample = DetDataSample(metainfo=dict(img_path=path, ori_shape=scene.size[::-1]))
        sample.pred_instances = InstanceData(
            bboxes=self._tensor(found.bboxes),
            scores=self._tensor(found.score),
            labels=self._tensor(found.label),
        )
        return sample

    def _tensor(self, column: np.ndarray) -> torch.Tensor:
        values = torch.as_tensor(column, device=self.model.data_preprocessor.device)
        return values.float() if values.is_floating_point() else values
