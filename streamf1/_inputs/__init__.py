"""Anything array-like in, checked and contiguous arrays out. All validation of batches lives here."""
