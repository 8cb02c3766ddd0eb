"""The headline again, with every runtime held to AVX2, as on many laptops."""

import os
from unittest.mock import patch

from measure import header
from parts.folders import COLUMNS, race
from parts.inputs import photos_in

LIMITS = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def measure(inputs):
    header("Held to AVX2", *COLUMNS)
    with patch.dict(os.environ, LIMITS):
        race(inputs, "small crops", "birds-525", inputs.links("avx2", photos_in(inputs.crops)[::5]))
