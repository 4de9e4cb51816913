import shlex
import shutil

import pytest

from a2e2_mm import Evidence, diagnose, forecast_gains
from a2e2_mm.cli import main
from a2e2_mm.diagnosis.forecast import Forecast


def test_a_verdicts_command_forecasts_and_a_second_run_repeats_no_pass(demo, tmp_path, capsys):
    shutil.copy(demo / "posterior.npz", tmp_path)
    files = demo / "config.py", demo / "epoch_32.pth"
    command = next(v.command for v in diagnose(Evidence.load(demo)).reducible)
    assert shlex.split(command)[:4] == ["a2e2", "forecast", *map(str, files)]
    main([str(tmp_path) if word == "DIR" else word for word in shlex.split(command)[1:]])
    assert "Detecting" in capsys.readouterr().err
    first = Forecast.load(tmp_path)
    gains = {outlook.classes[0]: outlook.gains[-1].ap_gain for outlook in first.classes}
    assert gains["Swift"] > 0.1 > 0.03 > gains["Heron"]

    again = forecast_gains(*files, tmp_path, objects=100).forecast
    assert "Detecting" not in capsys.readouterr().err
    assert again.total.gains[-1].map_gain == pytest.approx(first.total.gains[-1].map_gain)
    assert {share.name for share in again.budget[:2]} <= {"Swift", "Martin", "Kiwi"}
