"""Fitted corrections, as files hold them, and the distributions that they return."""
