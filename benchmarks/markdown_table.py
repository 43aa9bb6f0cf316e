"""Print a table of results as Markdown."""

from typing import Any

import pandas as pd


def show(title: str, table: pd.DataFrame) -> None:
    def cell(value: Any) -> str:
        return f"{value:.3f}".replace("nan", "") if isinstance(value, float) else str(value)

    table = table.reset_index()
    lines = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    print(f"### {title}\n", *(f"| {' | '.join(map(cell, line))} |" for line in lines), "", sep="\n")
