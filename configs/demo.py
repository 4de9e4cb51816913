"""The demo's training, on the data that `a2e2 demo` draws into work_dirs/demo/data."""

_base_ = "../a2e2_mm/demo/detector.py"

custom_imports = dict(imports=["a2e2_mm"])
custom_hooks = [dict(type="A2E2Hook", gsd="work_dirs/demo/data/gsd.csv")]
