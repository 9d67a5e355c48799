"""Accumulators that wrap another: by group, by cluster, or in a sliding window."""
