"""What a distribution gets numerically where it has no formula."""
