"""What is particular to gradient boosting libraries. `PredictorAdapter` does the rest."""
