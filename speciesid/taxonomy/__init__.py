"""Taxa and their names."""
