"""The default method's correction, and its parts."""
