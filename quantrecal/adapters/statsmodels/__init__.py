"""Fitted statsmodels regressions."""
