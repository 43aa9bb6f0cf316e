"""Without R or rpy2, rbridge imports and says what to install."""

import subprocess
import sys

import pytest

USE = """
import sys
{obstacle}
import rbridge

assert sys.modules.get("rpy2") is None and "quantrecal" not in sys.modules
try:
    rbridge.load_diamonds()
except ImportError as error:
    print(error)
"""


@pytest.mark.parametrize(
    "obstacle",
    [
        pytest.param("sys.modules['rpy2'] = None", id="no rpy2"),
        pytest.param("import os; os.environ['PATH'] = ''; os.environ.pop('R_HOME', 0)", id="no R"),
    ],
)
def test_first_use_says_what_to_install(obstacle):
    command = [sys.executable, "-c", USE.format(obstacle=obstacle)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Install R" in output
    assert 'pip install "rpy2' in output
