"""Batches of predictive distributions, one a row."""

from quantrecal.distributions.foreign import convert, frameworks

convert.READERS.update(dict.fromkeys(frameworks.PACKAGES, frameworks.from_framework))
