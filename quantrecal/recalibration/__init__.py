"""The learners, which fit corrections and are free to change."""
