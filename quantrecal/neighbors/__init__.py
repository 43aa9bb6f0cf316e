"""Nearest-neighbour search, and the weighted quantiles of the neighbours' normal scores."""
