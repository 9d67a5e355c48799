"""Adapters for training loops and clusters. Each module imports its framework only when it is itself imported."""
