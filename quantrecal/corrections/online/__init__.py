"""Forecasts that follow their own errors over time."""
