"""Write README.md here: each vignette's title and first paragraph, and the results it kept."""

import re
from pathlib import Path

HERE = Path(__file__).parent
SOURCES = [
    "why_local.md",
    "rosenbrock.md",
    "layers.md",
    "diamonds.md",
    "heteroscedastic.md",
    "counts.md",
    "survival.md",
    "streams.md",
    "from_r.Rmd",
]
OPENING = """\
<!-- Written by gallery.py, through `make vignettes`. -->

# Vignettes

Nine worked examples teach the method and test it against its sources. This page holds each one's
key figure and table, from a run at full size. Figures marked "printed" are the source's own: Torres
(2023), *Quantile-based Recalibration of Artificial Neural Networks* (University of Brasília), or
the Databricks post "How Wrong Is Your Model?" (2022).

```sh
make vignettes        # runs all nine, and builds build/site/docs/index.html with the manual
make vignettes-quick  # the same at a reduced size, which leaves this page as it is
```

Both need micromamba, mamba or conda, for R and PyTorch.
"""


def section(number: int, source: Path) -> str:
    text = source.read_text("utf-8")
    title = re.findall(r'^(?:# |title: ")(.+?)"?$', text, re.MULTILINE)[0]
    paragraph = next(part for part in text.split("\n\n") if part[0].isalpha())
    table = (HERE / "results" / f"{source.stem}.md").read_text("utf-8")
    figure = f"![The key figure of “{title}”](results/{source.stem}.png)"
    link = f"[Read the vignette]({source.name})."
    return f"## {number}. {title}\n\n{paragraph}\n{link}\n\n{figure}\n\n{table}"


if __name__ == "__main__":
    sections = [section(number, HERE / name) for number, name in enumerate(SOURCES, 1)]
    (HERE / "README.md").write_text("\n".join([OPENING, *sections]), "utf-8")
