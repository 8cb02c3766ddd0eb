"""The papers' networks on a folder of crops."""

from measure import header
from parts.folders import COLUMNS, race


def measure(inputs):
    header("Folder", *COLUMNS)
    race(inputs, "crops, EfficientNet-CA", inputs.ca, inputs.data / "butterflies")
    race(inputs, "crops, EfficientNet-B5", inputs.b5, inputs.data / "butterflies/train")
