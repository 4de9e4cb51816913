import os
import shutil
import subprocess

import pytest

from tests.conftest import ROOT
from tests.integration.conftest import python


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(tmp_path, source):
    clone, site = tmp_path / "clone", tmp_path / "site"
    shutil.copytree(ROOT / "a2e2_mm", clone / "a2e2_mm")
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    if source == "wheel":
        python("-m", "build", "--wheel", "--no-isolation", clone)
        (requirement,) = clone.glob("dist/*.whl")
    else:
        git = ["git", "-C", str(clone), "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init"], ["add", "."], ["commit", "-m", "test"]):
            subprocess.run([*git, *command], check=True, capture_output=True)
        requirement = f"git+{clone.as_uri()}"
    python(
        "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, requirement
    )

    outside = dict(cwd=tmp_path, env=dict(os.environ, PYTHONPATH=str(site)))
    assert str(site) in python("-c", "import a2e2_mm; print(a2e2_mm.__file__)", **outside)
    assert "drawn" in python(
        site / "bin/a2e2", "demo", "--epochs", 1, "--work-dir", "demo", **outside
    )
    python(site / "bin/a2e2", "diagnose", "demo/config.py", "demo/epoch_1.pth", **outside)
    assert (tmp_path / "work_dirs/diagnose/report.html").exists()
