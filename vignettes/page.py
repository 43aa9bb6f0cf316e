"""What the vignettes share: their size, their look, and how they keep a key result."""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure
from PIL import Image

QUICK = bool(os.environ.get("QUANTRECAL_QUICK"))
RESULTS = Path(__file__).with_name("results")

# Where numexpr is installed, `query` would warn that it cannot take text columns.
pd.set_option("compute.use_numexpr", False)
plt.rcParams.update(
    {
        "figure.figsize": (8, 3.2),
        "figure.dpi": 110,
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": plt.cycler(color=["#0072B2", "#D55E00", "#009E73", "#CC79A7", "k"]),
        "font.size": 9,
        "legend.frameon": False,
    }
)


def show(
    table: pd.DataFrame, formats: dict[str, str] | None = None, keep: str | None = None
) -> None:
    """Display a table, and keep it as the key table of the vignette that `keep` names.

    `formats` gives a column's format, such as ".1%", which its "printed" twin shares. Missing
    values are left blank.
    """
    cells = table.astype(object)
    for column in table:
        default = ".4g" if table[column].dtype.kind == "f" else ""
        spec = (formats or {}).get(str(column).removeprefix("printed "), default)
        cells[column] = ["" if pd.isna(value) else format(value, spec) for value in table[column]]
    cells = cells.reset_index(names=[name or " " for name in table.index.names])
    align = ["left"] * table.index.nlevels + ["right"] * table.shape[1]
    text = cells.to_markdown(index=False, disable_numparse=True, colalign=align)
    display(Markdown(text))
    if keep and not QUICK:
        (RESULTS / f"{keep}.md").write_text(text + "\n", encoding="utf-8")


def beside(ours: pd.DataFrame, printed: pd.DataFrame) -> pd.DataFrame:
    """Our table, with the source's printed column after each of ours."""
    both = ours.join(printed.add_prefix("printed "))
    return both[[name for column in ours for name in (column, f"printed {column}") if name in both]]


def say(text: str) -> None:
    """Display prose that holds computed numbers."""
    display(Markdown(text))


def keep_figure(figure: Figure, name: str) -> None:
    """Keep a vignette's key figure, with few colours so that the file is small."""
    if not QUICK:
        path = RESULTS / f"{name}.png"
        figure.savefig(path)
        Image.open(path).convert("RGB").quantize(64).save(path, optimize=True)
