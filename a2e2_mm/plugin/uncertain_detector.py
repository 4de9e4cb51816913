"""``inference_detector``, with each detection's uncertainty added to ``pred_instances``."""

from __future__ import annotations

import copy
from contextlib import closing
from pathlib import Path
from typing import Any, Callable, Mapping

import mmcv
import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.apis import inference_detector
from mmdet.utils import get_test_pipeline_cfg
from mmengine.config import Config

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import POSTERIOR_FILE
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.model.held_out import as_predicted, held_out
from a2e2_mm.plugin.model.recorder import PosteriorOnDevice
from a2e2_mm.plugin.model.roi_head import RoiClassifier
from a2e2_mm.plugin.model.roi_tap import RoiTap
from a2e2_mm.plugin.runtime.checkpoint import check_classes
from a2e2_mm.plugin.runtime.loading import hook_options, load_config, load_model
from a2e2_mm.settings import PathLike, Settings
from a2e2_mm.staging import staged
from a2e2_mm.uncertainty.calibration import ACTIONS, Calibration, Uncertainty
from a2e2_mm.uncertainty.records import HELD_OUT_FILE, Predicted


class UncertainDetector:
    """Making one takes passes over the config's data, which ``work_dir`` keeps for next time.

    Args:
        error_rate: The share of accepted detections that may be wrong.
        diagnosis: A run's directory, whose posterior is used if it is of these weights.
    """

    def __init__(
        self,
        config: PathLike,
        checkpoint: PathLike,
        work_dir: PathLike,
        *,
        error_rate: float = 0.05,
        diagnosis: PathLike | None = None,
        cfg_options: Mapping[str, Any] | None = None,
        trust_checkpoint: bool = False,
        say: Callable[[str], None] = print,
    ) -> None:
        if not 0 < error_rate < 1:
            raise A2E2Error(f"error_rate must be between 0 and 1, not {error_rate}.")
        loaded = load_config(config, cfg_options)
        self.model, meta = load_model(loaded, Path(checkpoint), trust_checkpoint)
        settings = Settings.from_options({**hook_options(loaded), "gsd": None})
        examination = Examination(loaded, settings, "val", say)
        self.classes = examination.annotations.classes
        self.score_threshold = settings.score_threshold
        check_classes(meta, self.classes)
        examination.examine(self.model)
        folders = [Path(place) for place in (work_dir, diagnosis, Path(checkpoint).parent) if place]
        examination.fit(folders)
        self.held_out = held_out(examination, folders)
        assert (
            isinstance(examination.classifier, RoiClassifier) and examination.posterior is not None
        )
        with staged(Path(work_dir)) as scratch:
            examination.posterior.save(scratch / POSTERIOR_FILE)
            self.held_out.save(scratch / HELD_OUT_FILE)
        self.calibration = Calibration(self.held_out.regressor, self.held_out.judged, error_rate)

        self._classifier = examination.classifier
        device = self.model.data_preprocessor.device
        self._posterior = PosteriorOnDevice(examination.posterior, device)
        self.model.cfg = Config({"test_dataloader": copy.deepcopy(loaded.val_dataloader)})
        steps = get_test_pipeline_cfg(self.model.cfg)
        self._pipeline = Compose([{"type": "mmdet.LoadImageFromNDArray"}, *steps[1:]])

    def __call__(self, image: PathLike | np.ndarray, gsd: float | None = None) -> Any:
        """A ``DetDataSample``. With ``gsd``, box fields also come in metres, ending in ``_m``."""
        sample, _, uncertainty = self.examine(image)
        found = sample.pred_instances
        for name, column in vars(uncertainty).items():
            values = torch.as_tensor(column, device=found.scores.device)
            values = values.float() if values.is_floating_point() else values
            found[name] = values
            if gsd and name.startswith("box_"):
                found[f"{name}_m"] = values[:, :4] * gsd
        found.action = [ACTIONS[index] for index in uncertainty.action]
        return sample

    def examine(self, image: PathLike | np.ndarray) -> tuple[Any, Predicted, Uncertainty]:
        """The untouched sample, and the same facts as arrays."""
        pixels = image if isinstance(image, np.ndarray) else read_image(image)
        with closing(RoiTap(self._classifier)) as tap, torch.no_grad():
            sample = inference_detector(self.model, pixels, self._pipeline)
            found = as_predicted(sample, tap.take([sample])[0], self._classifier, self._posterior)
        return sample, found, self.calibration.uncertainty(found)


def read_image(path: PathLike) -> np.ndarray:
    """As a pipeline loads it: blue, green, red."""
    content = Path(path).read_bytes()
    pixels = mmcv.imfrombytes(content) if content else None
    if pixels is None:
        raise A2E2Error(f"{path} cannot be read as an image.")
    return pixels
