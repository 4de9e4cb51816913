import ast
import subprocess
import sys

from tests.cases import four_cases, write_fleet
from tests.conftest import ROOT

STACK = ("torch", "mmengine", "mmcv", "mmdet", "mmrotate", "cv2")
# Each may import only those before it.
LAYERS = (
    "labels",
    "evidence",
    "measure",
    "diagnosis",
    "remedies",
    "uncertainty",
    "views",
    "plugin",
    "commands",
    "demo",
)
WITHOUT_THE_STACK = f"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {STACK} else find(name, *rest)
import a2e2_mm.__main__
"""


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_only_the_steps_that_run_a_model_import_the_stack():
    for layer in LAYERS[: LAYERS.index("plugin")]:
        for path in (ROOT / "a2e2_mm" / layer).rglob("*.py"):
            assert {module[0] for module in imports(path)}.isdisjoint(STACK), path


def test_every_folder_is_a_step():
    assert {path.parent.name for path in ROOT.glob("a2e2_mm/*/__init__.py")} == set(LAYERS)


def test_data_flows_one_way():
    for position, layer in enumerate(LAYERS):
        for path in (ROOT / "a2e2_mm" / layer).rglob("*.py"):
            ours = {module[1] for module in imports(path) if module[:-1][:1] == ["a2e2_mm"]}
            assert ours.isdisjoint(LAYERS[position + 1 :]), path


def run_without_the_stack(*arguments):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_STACK, *arguments], capture_output=True, text=True
    )


def test_geometry_and_report_need_no_stack(tmp_path):
    labels = write_fleet(tmp_path / "labels", {"a": (60, 50), "b": (60, 50)})
    assert "a risk only" in run_without_the_stack("geometry", labels, "--work-dir", tmp_path).stdout
    four_cases().save(tmp_path / "evidence.npz")
    assert "collapsed toward other" in run_without_the_stack("report", tmp_path).stdout


def test_a_missing_stack_gets_one_message_with_the_fix(tmp_path):
    done = run_without_the_stack("demo", "--work-dir", tmp_path)
    assert "tools/stack/install.py" in done.stderr and "Traceback" not in done.stderr
