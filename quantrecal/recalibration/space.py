"""The space in which distances are measured."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array


@dataclass(frozen=True)
class Space:
    """Centres and scales features so that single precision resolves their distances."""

    centre: Array
    scale: Array
    #: The length here of one unit of `radius`.
    unit: float

    @classmethod
    def learn(cls, features: Array, standardize: bool) -> Space:
        # A middle row's value keeps the bulk near zero, however far an outlier drags the mean.
        some = features[:: max(1, len(features) // 256)]
        centre = np.sort(some, axis=0)[len(some) // 2]
        sums, squares = np.zeros((2, features.shape[1]))
        size = np.maximum(abs(some - centre).max(axis=0), abs(centre) * 1e-8)
        size[size == 0] = 1
        for start in range(0, len(features), step := max(1, 2**16 // features.shape[1])):
            part = (features[start : start + step] - centre) / size
            sums += np.ones(len(part)) @ part
            squares += np.einsum("ij,ij->j", part, part)
        sd = size * np.sqrt((squares - sums**2 / len(features)).clip(0) / len(features))
        # A constant column moves every calibration row equally far away, so it is dropped.
        if standardize:
            return cls(centre, np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0), 1.0)
        unit = 2.0 ** -int(np.frexp(sd.max())[1])
        return cls(centre, np.full_like(sd, unit), unit)

    def place(self, features: Array, dtype: type = np.float64) -> Array:
        points = np.empty(features.shape, dtype)
        for start in range(0, len(features), step := max(1, 2**16 // features.shape[1])):
            rows = slice(start, start + step)
            points[rows] = ((features[rows] - self.centre) * self.scale).clip(-1e12, 1e12)
        return points
