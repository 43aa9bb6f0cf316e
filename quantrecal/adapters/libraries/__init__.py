"""Libraries that depart from scikit-learn's conventions, other than the boosters."""
