"""What a model is, and where it is kept."""
