"""scikit-learn's regressors, and any that follow its conventions."""
