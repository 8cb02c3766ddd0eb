"""The offline page on which a person checks results."""
