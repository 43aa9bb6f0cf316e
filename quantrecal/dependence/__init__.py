"""How rows depend on each other: one estimator and one detector, for fits, totals and diagnoses."""
