"""Other libraries' distribution objects."""
