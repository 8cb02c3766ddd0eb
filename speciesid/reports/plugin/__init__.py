"""The package that `speciesid new-plugin` writes. The .txt files are its templates."""
