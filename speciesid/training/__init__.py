"""Data sets, fitting and measuring."""
