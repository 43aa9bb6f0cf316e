"""Whether a forecast is calibrated, where it is not, and which of several is best."""
