"""LightGBM and XGBoost."""
