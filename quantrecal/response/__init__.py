"""The response: its transforms, its family, its dispersion and its bounds."""
