import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "vignettes" / "heteroscedastic_tfp.py"


def test_the_vignettes_network_is_read_exactly_and_improved():
    run = runpy.run_path(SCRIPT)
    before, after = run["scores"].loc["network"], run["scores"].loc["recalibrated"]
    own_loss = run["network"].evaluate(run["x_test"], run["y_test"], verbose=0)
    assert before["log_score"] == pytest.approx(own_loss, rel=1e-4)
    assert after["log_score"] < before["log_score"] - 3 * after["log_score_diff_se"]
    assert after["coverage"] == pytest.approx(0.95, abs=0.02)
