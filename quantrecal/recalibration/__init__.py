"""Recalibrators, and the distributions that they return."""
