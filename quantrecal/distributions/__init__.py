"""Batches of predictive distributions, one a row."""

from quantrecal.distributions.foreign import convert, frameworks, time_series

convert.READERS.update(dict.fromkeys(frameworks.PACKAGES, frameworks.from_framework))
convert.READERS["statsmodels"] = time_series.from_statsmodels
