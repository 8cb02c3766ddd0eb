"""Training sets: reading, auditing and splitting them."""
