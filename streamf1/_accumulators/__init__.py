"""The public accumulators. Each file has one: its kind, and the class that gives it signatures and docstrings."""
