"""Every plain Python example in the README and the manual runs."""

import subprocess
import sys

import pytest

from tests.examples import PAGES, blocks


def with_marks(page):
    needs_torch = any("import torch" in block for block in blocks(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.torch] if needs_torch else [])


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if blocks(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    (tmp_path / "examples.py").write_text("\n".join(blocks(page)), "utf-8")
    command = [sys.executable, "-W", "error::UserWarning", "-W", "error::RuntimeWarning"]
    done = subprocess.run([*command, "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
