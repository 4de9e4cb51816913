"""A validation pass outside MMEngine's loops."""

from __future__ import annotations

from typing import Any

from mmengine.runner import autocast

from a2e2_mm.plugin.runtime.isolation import undisturbed
from a2e2_mm.plugin.runtime.progress import progress
from a2e2_mm.plugin.runtime.ranks import on_every_rank


def evaluation_pass(model: Any, loader: Any, evaluator: Any, fp16: bool) -> None:
    def predict_own_share() -> None:
        with undisturbed(model):
            for batch in progress(loader, "Detecting"):
                with autocast(enabled=fp16):
                    samples = model.val_step(batch)
                evaluator.process(samples, batch)

    on_every_rank(predict_own_share)
