"""What the adapters for neural networks share: batches, layers and MC dropout."""

from __future__ import annotations

import math
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from quantrecal import checks, frames
from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.networks.inputs import read_array, read_frame
from quantrecal.adapters.networks.outputs import Meaning, Output, as_columns, interpret
from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.distributions.families.by_name import FAMILIES
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.frames import Table
from quantrecal.response.prediction import as_prediction

_ENDS = ("input", "output")

# The default batch has this many rows, or fewer where rows are as large as images.
_BATCH_ROWS = 4096
_BATCH_VALUES = 2**22

# One lock serves all networks, since they can share layers and they do share a random generator.
_LOCK = threading.RLock()

NO_DROPOUT = "dropout_samples needs a network with dropout, but this one has none that runs."


class NetworkAdapter(Adapter):
    """Reads a network in batches.

    Parameters
    ----------
    layer
        Where neighbours are found: `"input"`, `"output"` or a layer's name.
    output
        What the network returns, unless that is a mean or a distribution object. Either a family
        (its class or name), whose parameters the columns are in order, or a function from the
        raw output, as NumPy arrays, to a distribution or to means.
    dropout_samples
        How many passes of MC dropout to draw for each row.
    random_state
        The seed of those passes.
    batch_size
        How many rows go through the network at once.
    """

    by_position = True

    def __init__(
        self,
        model: Model,
        *,
        layer: str = "input",
        output: str | Callable[..., object] | None = None,
        dropout_samples: int | None = None,
        random_state: int | None = 0,
        batch_size: int | None = None,
    ) -> None:
        super().__init__(model)
        self.layer = checks.choice("layer", layer, [*_ENDS, *self.layers()])
        if not (output is None or callable(output)):
            output = FAMILIES[checks.choice("output", output, FAMILIES)]
        self.output: Meaning = output
        self.dropout_samples = _count("dropout_samples", dropout_samples, minimum=2)
        self.random_state = _count("random_state", random_state, minimum=0)
        self.batch_size = _count("batch_size", batch_size, minimum=1)
        #: The number of columns in the first table of floats that the network accepted.
        self._width: int | None = None

    @abstractmethod
    def layers(self) -> dict[str, Any]:
        """The model's layers by name, nested ones included."""

    @abstractmethod
    def running(self, dropout: bool, seed: int) -> AbstractContextManager[Callable[[Array], Any]]:
        """Give a function from a batch to the raw output, then put the model back as it was."""

    @abstractmethod
    def watching(self, layer: Any, record: Callable[[Any], None]) -> AbstractContextManager[Any]:
        """Pass each output of `layer` to `record`."""

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        frame = frames.as_pandas(X)
        values = read_array(X) if frame is None else read_frame(frame)
        # Sequences of codes or of vectors may change their length, but a table may not.
        width = values.shape[1] if values.ndim == 2 and values.dtype.kind == "f" else None
        if width and self._width not in (None, width):
            raise ValueError(
                f"X must have the {self._width} columns that calibration had, but it has {width}."
            )
        rng = np.random.default_rng(self.random_state)
        seed = int(rng.integers(2**31))
        with _LOCK:
            with self.running(dropout=False, seed=seed) as run:
                output, hidden = self._pass(run, values, watch=self.layer not in _ENDS)
            if self.dropout_samples is None:
                base = interpret(output, self.output)
            else:
                with self.running(dropout=True, seed=seed) as run:
                    base = self._draw(run, values, self.dropout_samples, rng)
        self._width = self._width or width
        if self.layer == "input":
            return Forecast(base, as_columns([values]) if frame is None else frame)
        return Forecast(base, as_columns(output.arrays if self.layer == "output" else hidden))

    def _rows_at_once(self, values: Array) -> int:
        width = max(1, math.prod(values.shape[1:]))
        return self.batch_size or max(2, min(_BATCH_ROWS, _BATCH_VALUES // width))

    def _pass(
        self, run: Callable[[Array], Any], values: Array, watch: bool = False
    ) -> tuple[Output, list[Array]]:
        """Every row's output and, if `watch`, the layer's: one array for each time that it runs."""
        thread = threading.get_ident()
        seen: list[Array] = []

        def record(raw: Any) -> None:
            # The user's other threads may be calling the same model.
            if threading.get_ident() == thread:
                # Recurrent and attention layers return their states or weights second.
                seen.extend(Output.read(raw[0] if isinstance(raw, tuple | list) else raw).arrays)

        outputs, hidden = (
            _Collector("The network", len(values)),
            _Collector("The layer", len(values)),
        )
        with self.watching(self.layers()[self.layer], record) if watch else nullcontext():
            for rows in list(slices(len(values), self._rows_at_once(values))) or [slice(0, 0)]:
                batch = values[rows]
                if len(batch) < 2:
                    # A model that ends in `squeeze()` would lose a single row's axis.
                    batch = np.resize(batch, (2, *batch.shape[1:]))
                try:
                    raw = run(batch)
                except Exception as error:
                    error.add_note(f"The network failed on rows of X, as an array {batch.shape}.")
                    raise
                pack, arrays = Output.read(raw)
                if watch and not seen:
                    raise ValueError(f"layer must name a layer that runs, unlike {self.layer!r}.")
                outputs.fill(rows, arrays, len(batch))
                hidden.fill(rows, seen, len(batch))
                seen.clear()
        return Output(pack, outputs.arrays), hidden.arrays

    def _draw(
        self, run: Callable[[Array], Any], values: Array, samples: int, rng: np.random.Generator
    ) -> Empirical:
        """One value from each pass: its mean, or a draw where it gives a distribution."""
        rows = len(values)
        checks.fits_in_memory("dropout_samples", rows * samples)
        draws = np.empty((samples, rows))
        # A few rows fill a batch with several passes at once.
        for passes in slices(samples, max(1, self._rows_at_once(values) // max(1, rows))):
            count = passes.stop - passes.start
            output, _ = self._pass(run, np.concatenate([values] * count))
            base = interpret(output, self.output)
            draws[passes] = as_prediction(base).draw(rng).reshape(count, rows)
        return Empirical(draws.T)


class _Collector:
    """Gathers each batch's arrays into whole ones."""

    def __init__(self, source: str, rows: int) -> None:
        self.source, self.rows = source, rows
        self.arrays: list[Array] = []

    def fill(self, rows: slice, parts: list[Array], sent: int) -> None:
        for part in parts:
            if part.shape[:1] != (sent,):
                raise ValueError(
                    f"{self.source} must return one result a row, along the first axis, but it "
                    f"turned {sent} rows into the shape {part.shape}."
                )
        if rows.start == 0:
            width = sum(part[0].size for part in parts)
            checks.fits_in_memory(f"{self.source}'s output", self.rows * width)
            self.arrays = [np.empty((self.rows, *part.shape[1:])) for part in parts]
        for array, part in zip(self.arrays, parts, strict=True):
            array[rows] = part[: rows.stop - rows.start]


def _count(name: str, value: int | None, minimum: int) -> int | None:
    return None if value is None else checks.whole_number(name, value, minimum)
