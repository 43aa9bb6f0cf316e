"""Recognise training rows from what the leaves of a tree model keep of them."""
