"""The calibration sample: its encoding, its dependence, and how it is split."""
