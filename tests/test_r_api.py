"""The boundary between the languages. The R package's own tests check the numbers that cross it."""

import re

from quantrecal import r_api
from tests.examples import ROOT


def r_code():
    """The R package's source, without its comments and help pages."""
    files = (ROOT / "rbridge" / "rpkg" / "R").glob("*.R")
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    return re.sub(r"(?m)^\s*#.*", "", text)


def test_the_r_package_reaches_python_only_through_r_api():
    code = r_code()
    assert re.findall(r"\bimport\w*\(([^,)]*)", code) == ['"quantrecal.r_api"']
    assert set(re.findall(r"\bpython_api\(\)\$(\w+)", code)) == {"call", "explain"}
    assert set(re.findall(r"reticulate::(py_\w+)", code)) == {"py_to_r", "py_is_null_xptr"}


def test_r_asks_for_every_task_and_for_no_other():
    callers = "in_python|per_row|overall|on_rows|read_rows|score_rows|score_overall"
    asked = re.findall(rf'\b(?:{callers})(?:\(|, c\(list\()\s*(?:batch, )?"(\w+)"', r_code())
    assert set(asked) == set(r_api.TASKS)
