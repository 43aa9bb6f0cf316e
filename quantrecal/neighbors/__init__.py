"""Which calibration rows are near a new row, and what their scores say."""
