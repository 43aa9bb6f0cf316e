"""Models of a time to an event."""
