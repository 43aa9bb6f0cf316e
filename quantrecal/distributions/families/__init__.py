"""Distributions that are given by their parameters, draws or quantiles."""
