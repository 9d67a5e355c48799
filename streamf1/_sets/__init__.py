"""F1 of open-ended items and of free-text answers."""
