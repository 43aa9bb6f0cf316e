"""Adapters turn a model and rows into a forecast and features. They hold no statistics."""
