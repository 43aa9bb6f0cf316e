"""Fit a model again on some of its training rows, and forecast the others."""
