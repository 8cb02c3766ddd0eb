"""Finding, decoding and resizing photos."""
