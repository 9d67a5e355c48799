"""The public base classes, and the methods that several accumulators share."""
