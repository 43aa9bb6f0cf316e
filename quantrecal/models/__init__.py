"""Models as users hand them over: `recalibrate`, the regressor, and their reader."""
