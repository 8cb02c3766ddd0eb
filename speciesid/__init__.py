"""Name the species in a photo. __init__.pyi lists the public names, which load on first use."""

import os

import lazy_loader

__version__ = "0.5.0"

# Each library reads its switch once, at import, so they are set before anything imports one.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
