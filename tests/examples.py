"""Run the code blocks of a Markdown page, in order, as one program."""

import re
from pathlib import Path

import numpy as np

from quantrecal.sample.outcome import Outcome
from quantrecal.sample.row_labels import RowLabels

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, fence="python"):
    return re.findall(rf"^```{fence}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def ranked_rows(method, y, features, ties=(), **labels):
    """The mask of the rows that the method's guarantee would rank."""
    labels = RowLabels.read(len(y), **labels)
    sample = method.sample_of(Outcome.exactly(y), features, np.ones(len(y)), labels)
    return method.with_ranked_rows(sample, ties, base_learns=False).ranked
