"""One adapter a framework, and `recalibrate`."""
