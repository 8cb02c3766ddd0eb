"""Bats caught in China, from Zhang et al. 2009, doi 10.3161/150811009X465703.

The ranges of the three split species also cover the species that their Chinese populations are now.
"""

from speciesid import Measurement

FOREARM = Measurement(
    name="forearm_mm",
    description="Forearm length",
    tolerance=1.5,
    ranges={
        "Rhinolophus macrotis": (40, 52),
        "Rhinolophus luctus": (66.3, 81),
        "Rhinolophus ferrumequinum": (49, 64),
        "Rhinolophus pearsonii": (51, 56),
        "Rhinolophus pusillus": (34.3, 41.6),
        "Rhinolophus sinicus": (42.6, 52.6),
        "Rhinolophus affinis": (48.8, 54.8),
    },
)
FREQUENCY = Measurement(
    name="frequency_khz",
    description="Resting call frequency, in the hand",
    tolerance=3,
    ranges={
        "Rhinolophus macrotis": (45.1, 62.8),
        "Rhinolophus luctus": (32.6, 34.9),
        "Rhinolophus ferrumequinum": (72, 83.5),
        "Rhinolophus pearsonii": (57.6, 70),
        "Rhinolophus pusillus": (100.3, 111.2),
        "Rhinolophus sinicus": (73.4, 88.5),
        "Rhinolophus affinis": (70, 88.5),
    },
)
