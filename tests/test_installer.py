"""The installer's choices on machines that we do not have. `make check-cuda` really compiles."""

import os

import pytest

from tools.stack import install, nvcc


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Runs the installer, and gives the folder of the mmcv wheel that it leaves installed."""
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path), "PATH": ""})
    monkeypatch.setattr(install, "HIDE_GPU", tmp_path / "hide.pth")
    monkeypatch.setattr(install, "USUAL_NVCC", str(tmp_path / "nvcc"))

    def run(stack="current", gpu=True, fails="nothing"):
        def ask_torch(expression, first=""):
            if "is_available" in expression:
                return str(gpu)
            return None if fails in expression else "13.0 -gencode=arch=compute_86,code=sm_86"

        def build_mmcv(stack, folder, cuda):
            if cuda and not stack.toolkit:
                install.cuda_variables(stack, folder)
            folder.mkdir(parents=True)
            (folder / "mmcv.whl").touch()

        asked = []
        monkeypatch.setattr(install, "ask_torch", ask_torch)
        monkeypatch.setattr(install, "build_mmcv", build_mmcv)
        monkeypatch.setattr(install, "pip_install", lambda step, *words: asked.append(words))
        install.install(install.STACKS[stack])
        return os.path.dirname([w for w in asked if "--force-reinstall" in w][-1][-1])  # noqa: PTH120

    return run


def test_the_cache_tells_the_cuda_build_from_the_cpu_build(set_up):
    assert set_up(gpu=True) == set_up(gpu=False) + "-cu13.0-sm_86"
    assert not install.HIDE_GPU.exists()


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (dict(stack="classic"), "there is no nvcc"),
        (dict(fails="+ 1"), "this torch does not run on it"),
        (dict(fails="nms("), "CUDA ops do not run on it"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_hidden_in_one_line(set_up, capsys, machine, cause):
    assert "sm_86" not in set_up(**machine)
    (line,) = capsys.readouterr().out.splitlines()
    assert "set up for the CPU" in line and cause in line
    exec(install.HIDE_GPU.read_text())
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
    assert "sm_86" in set_up() and not install.HIDE_GPU.exists()


def test_each_cuda_source_is_compiled_exactly_once(tmp_path):
    sources = [tmp_path / f"{name}.cu" for name in " ".join([*nvcc.GROUPS, "a b"]).split()]
    for source in sources:
        source.touch()
    assert sorted(m for source in sources for m in nvcc.compiled_with(source)) == sorted(sources)
