"""What a program asks for: to load a model, and to measure, make or compare models."""

import os

PathLike = str | os.PathLike[str]
