"""How the default method of format 2 treats rows that are unlike its calibration rows."""
