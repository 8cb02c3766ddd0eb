"""A model for other runtimes and other people."""
