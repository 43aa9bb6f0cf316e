"""Distributions that are made of other distributions."""
