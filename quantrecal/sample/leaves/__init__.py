"""Recognise a tree model's training rows: only they reproduce its leaves' values exactly."""
