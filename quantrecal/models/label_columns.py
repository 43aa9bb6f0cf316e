"""Find the columns of labels that a model can do without, by trying it on tables that lack them."""

from collections.abc import Callable, Hashable, Sequence
from itertools import combinations

from quantrecal import frames
from quantrecal.frames import Table


def spare_labels(
    predict: Callable[[Table], object], X: Table, labels: Sequence[Hashable]
) -> tuple[Hashable, ...]:
    """The most columns among `labels` without which `predict` still works on X."""
    for count in range(len(labels), 0, -1):
        choices = combinations(labels, count)
        working = [names for names in choices if _works(predict, frames.drop_columns(X, names))]
        if len(working) > 1:
            raise ValueError(
                f"The model knows no column names, and needs some of {list(labels)} but not all. "
                "Pass each label that is one of its covariates as values, not by name."
            )
        if working:
            return working[0]
    return ()


def _works(predict: Callable[[Table], object], X: Table) -> bool:
    try:
        predict(X)
    except Exception:  # A foreign model can fail in any way.
        return False
    return True
