"""Confidence intervals, and tests of the difference between two models."""
