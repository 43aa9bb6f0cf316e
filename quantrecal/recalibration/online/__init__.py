"""Take in new outcomes, and refit a method as they accumulate."""
