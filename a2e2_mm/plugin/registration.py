"""Names for configs. They go in MMEngine's root registries, which every scope falls back to."""

from __future__ import annotations

from importlib import import_module
from typing import Any, Callable

from mmengine.registry import DATA_SAMPLERS, DATASETS, EVALUATOR, HOOKS, METRICS


def _on_first_use(module: str, name: str) -> Callable[..., Any]:
    def build(*args: Any, **kwargs: Any) -> Any:
        return getattr(import_module(f"a2e2_mm.plugin.{module}"), name)(*args, **kwargs)

    build.__name__ = name
    return build


for registry, module, name in (
    (HOOKS, "hook", "A2E2Hook"),
    (EVALUATOR, "evaluator", "A2E2Evaluator"),
    (METRICS, "serial_metric", "SerialDOTAMetric"),
    (DATASETS, "data.label_dataset", "A2E2Dataset"),
    (DATASETS, "data.treated_dataset", "A2E2TreatedDataset"),
    (DATA_SAMPLERS, "data.treated_dataset", "A2E2UntreatedLength"),
):
    registry.register_module(name=name, module=_on_first_use(module, name))
