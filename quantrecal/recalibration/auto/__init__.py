"""The learners of the default method."""
