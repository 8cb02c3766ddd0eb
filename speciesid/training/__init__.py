"""Fitting heads, networks and thresholds."""
