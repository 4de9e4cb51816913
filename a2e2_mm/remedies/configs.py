"""The diagnosed run's config with a hook, and each remedy as a short config that inherits it."""

from __future__ import annotations

import copy
from typing import Any, Mapping, Sequence

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.remedies.config_text import Beside, config_text, read_config
from a2e2_mm.remedies.plan import Remedy
from a2e2_mm.remedies.predictions import as_records
from a2e2_mm.settings import Settings

UNTREATED_FILE = "untreated.py"
GSD_FILE = "untreated_gsd.json"
REMEDY_KEY = "a2e2_remedy"
# Kept, these would write over the diagnosed run, or carry on from it.
OF_THE_OLD_RUN = ("work_dir", "resume", "launcher", "experiment_name", REMEDY_KEY)


def config_files(
    evidence: Evidence, remedies: Sequence[Remedy], equal_length: bool
) -> dict[str, Any]:
    """Each config's text and each table's content, by file name.

    Tables stay out of the configs, since MMEngine reformats a config, slowly, for every log.
    """
    base, classes = _untreated(evidence), len(evidence.annotations.classes)
    files: dict[str, Any] = {UNTREATED_FILE: config_text("The diagnosed run, with the hook.", base)}
    if isinstance(evidence.settings.gsd, Mapping):
        files[GSD_FILE] = evidence.settings.gsd
    for remedy in remedies:
        if remedy.treatment:
            files[f"{remedy.name}.py"] = _remedy_text(remedy, base, classes, equal_length)
            files[f"{remedy.name}.json"] = remedy.treatment
    return files


def _untreated(evidence: Evidence) -> dict[str, Any]:
    """With the hook and this diagnosis's settings, so that a training ends in a comparable one."""
    config = read_config(evidence.run.config or "{}")
    if config.get("resume") or config.get("load_from") == evidence.run.checkpoint:
        config["load_from"] = None
    config = {key: value for key, value in config.items() if key not in OF_THE_OLD_RUN}
    imports = (config.get("custom_imports") or {}).get("imports") or []
    imports = [imports] if isinstance(imports, str) else imports
    config["custom_imports"] = {"imports": list(dict.fromkeys([*imports, "a2e2_mm"]))}
    hooks = [h for h in config.get("custom_hooks") or () if "A2E2Hook" not in str(h.get("type"))]
    defaults = vars(Settings())
    chosen = {
        key: value for key, value in vars(evidence.settings).items() if value != defaults[key]
    }
    if isinstance(evidence.settings.gsd, Mapping):
        chosen["gsd"] = Beside(GSD_FILE)
    config["custom_hooks"] = [*hooks, {"type": "A2E2Hook", **chosen}]
    return config


def _remedy_text(remedy: Remedy, base: dict[str, Any], classes: int, equal_length: bool) -> str:
    assert remedy.treatment is not None
    loader = base["train_dataloader"]
    dataset = {"_delete_": True, "type": "A2E2TreatedDataset", "dataset": loader["dataset"]}
    changes: dict[str, Any] = {
        "_base_": UNTREATED_FILE,
        REMEDY_KEY: {"name": remedy.name, "predictions": as_records(remedy.predictions)},
        "train_dataloader": {"dataset": {**dataset, "treatment": Beside(f"{remedy.name}.json")}},
    }
    if equal_length and "max_iters" not in base["train_cfg"]:
        changes["train_dataloader"]["sampler"] = {"_delete_": True, "type": "A2E2UntreatedLength"}
    if sub_types := remedy.treatment.sub_types:
        changes["model"] = _with_classes(copy.deepcopy(base["model"]), classes + len(sub_types))
        parents = [sub_type.parent for sub_type in sub_types]
        for key in ("val_evaluator", "test_evaluator"):
            if metrics := base.get(key):
                own = metrics if "metrics" in metrics else {"metrics": metrics}
                changes[key] = {
                    "_delete_": True,
                    **own,
                    "type": "A2E2Evaluator",
                    "parents": parents,
                }
    return config_text(f"A {remedy.source} remedy. report.html says what it does.", changes)


def _with_classes(node: Any, classes: int) -> Any:
    """Every head's count of classes, and the loss weights that go by class."""
    if isinstance(node, dict) and "num_classes" in node:
        weights, added = node.get("loss_cls", {}).get("class_weight"), classes - node["num_classes"]
        if weights:
            node["loss_cls"]["class_weight"] = [*weights[:-1], *[1.0] * added, weights[-1]]
        node["num_classes"] = classes
    elif isinstance(node, (dict, list)):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if key != "rpn_head":
                _with_classes(child, classes)
    return node
