"""What the fit and the recorder ask of a detector's head, be it an RoI head or a dense one.

Shapes: C classes, D features, R RoIs. On a dense head, an RoI is one anchor at one cell of a
feature map. S is the number of stages whose logits are averaged, which is 1 unless in a cascade.
G is the number of groups of weights, of which an RoI uses one. It is 1 in an RoI head.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, Sequence

import torch
from mmengine.model import is_model_wrapper

from a2e2_mm.errors import A2E2Error

if TYPE_CHECKING:
    from a2e2_mm.plugin.model.curvature import CurvatureTap
    from a2e2_mm.plugin.model.tracking import GroundTruth
    from a2e2_mm.plugin.model.training_pass import TrainingImage


class UnreadableHead(A2E2Error):
    """There can be no posterior. The message is a clause that follows "because"."""


@contextmanager
def as_unreadable() -> Iterator[None]:
    """A head that we have not foreseen costs the posterior, and not the diagnosis."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (A2E2Error, MemoryError)) or "out of memory" in str(error):
            raise
        raise UnreadableHead(f"this detector's head could not be read ({error!r})") from error


class ImageRois(NamedTuple):
    """One image's distinct RoIs that gave a detection."""

    features: torch.Tensor  # (R, S D) the stages' side by side
    logits: torch.Tensor  # (R, C + 1)
    box_features: torch.Tensor  # (R, D') the input of an RoI head's last regressor, if it has one
    of_detection: torch.Tensor  # (detections,)
    group: torch.Tensor | None = None  # (R,) on a dense head


class Scored(NamedTuple):
    """RoIs of one image, whose ground truth is known."""

    features: torch.Tensor  # (R, D), or (R, S D) for ground-truth boxes
    logits: torch.Tensor  # (R, C + 1)
    label: torch.Tensor  # (R,) C is background
    group: torch.Tensor  # (R,)
    box: torch.Tensor  # (R, 4 | 5 | 8) regressed, in the input's pixels


class Found(NamedTuple):
    """Detections or candidates for them, in the input's pixels."""

    box: torch.Tensor
    label: torch.Tensor
    score: torch.Tensor


class Fitted(NamedTuple):
    """What one training image gave. Its tensors are still on the device."""

    curvature: torch.Tensor  # (S, C + 1) its part of the biases' diagonal
    sampled: Scored  # The RoIs among which its close calls are.
    objects: Scored  # Its ground-truth boxes.
    found: Found


class Listener:
    """Torch hooks that last no longer than a pass, since EMA would copy them with the model."""

    def __init__(self) -> None:
        self._handles: list[Any] = []
        self._failure: Exception | None = None

    def listen(self, module: torch.nn.Module, callback: Callable[[Any, Any], None]) -> None:
        """``callback`` gets each forward's inputs and output. A failure waits for ``check``."""

        def hook(_: Any, inputs: Any, output: Any) -> None:
            try:
                callback(inputs, output)
            except Exception as error:
                self._failure = error.with_traceback(None)  # Its frames would hold device memory.

        self._handles.append(module.register_forward_hook(hook))

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        while self._handles:
            self._handles.pop().remove()


class PredictionTap(Listener, ABC):
    """Keeps references to what the head computes for a batch, until the next one."""

    @abstractmethod
    def take(self, samples: Sequence[Any]) -> list[ImageRois | None]:
        """Join the batch just predicted to its RoIs. None stands for an image with no detection."""

    @abstractmethod
    def objects(self, samples: Sequence[Any], truth: Sequence[GroundTruth]) -> list[Scored]:
        """How the head sees each ground-truth box of that batch. Call it after ``take``."""


class Classifier(ABC):
    """The last classification layers of a detector."""

    model: Any
    layers: list[Any]
    classes: int
    nms_iou: float

    @property
    def device(self) -> torch.device:
        return self.layers[0].weight.device

    @abstractmethod
    def weights(self) -> torch.Tensor:
        """(G S, C + 1, D), on the host."""

    @abstractmethod
    def curvature_tap(self) -> CurvatureTap:
        """Start to listen to the forward passes of training, or of ``fit_batch``."""

    @abstractmethod
    def prediction_tap(self) -> PredictionTap:
        """Start to listen to the forward passes of a validation."""

    @abstractmethod
    def fit_batch(
        self, batch: Sequence[TrainingImage], tap: Any
    ) -> Iterator[tuple[TrainingImage, Fitted | None]]:
        """Add each image to ``tap``. One with non-finite features gives None, or NaN curvature."""


def unwrapped(model: Any) -> Any:
    return model.module if is_model_wrapper(model) else model


def as_list(modules: Any) -> list[Any]:
    return list(modules) if isinstance(modules, torch.nn.ModuleList) else [modules]


def centres(boxes: torch.Tensor) -> torch.Tensor:
    return boxes[:, :2] if boxes.shape[1] == 5 else boxes.unflatten(1, (-1, 2)).mean(dim=1)


def rois_by_score(
    scores: torch.Tensor, found: Any, exact: bool, places: Callable[[torch.Tensor], torch.Tensor]
) -> torch.Tensor:
    """For each detection in ``found``, the row of the (R, C) ``scores`` that it came from.

    Confident scores round to the same value, and then the box tells the RoIs apart. For some
    labels, ``places`` gives where each RoI puts its box: (labels, R, 2), or (R, 2) for all alike.
    Scores are ``exact`` unless they were computed in half precision.
    """
    distance = (scores.T[found.labels].float().nan_to_num(-1) - found.scores[:, None]).abs()
    least, chosen = distance.min(dim=1)
    if least.max() > (1e-6 if exact else 1e-2):
        raise UnreadableHead("this detector's scores are not those of its classification layer")
    candidates = distance == least[:, None]
    tied = torch.nonzero(candidates.sum(dim=1) > 1)[:, 0]
    if len(tied):
        apart = (places(found.labels[tied]) - centres(found.bboxes[tied])[:, None]).norm(dim=2)
        chosen[tied] = apart.masked_fill(~candidates[tied], torch.inf).argmin(dim=1)
    return chosen
