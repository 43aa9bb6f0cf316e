"""Batches of predictive distributions, one a row."""
