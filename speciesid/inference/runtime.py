"""OpenVINO's CPU runtime, imported lightly and set to the precision that suits a backbone."""

import platform
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from speciesid.errors import describe

if TYPE_CHECKING:
    from speciesid.networks.network import Network

_CONVERTER = "openvino.tools.ovc"


def _import_openvino() -> Any:
    """The converter is half of its import time, and it loads without. So that waits for a use."""
    if "openvino" in sys.modules:
        return import_module("openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        module: Any = import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    module.convert_model = lambda *args, **more: import_module(_CONVERTER).convert_model(
        *args, **more
    )
    return module


ov = _import_openvino()
# OpenVINO's bindings set up NumPy on first use, and deadlock if two threads get there together.
_ = ov.Tensor(np.zeros(1, np.uint8)).data


class CannotCompile(Exception):
    """OpenVINO lacks something that the network uses."""


class Runtime:
    """OpenVINO, set to the precision that suits a backbone and this CPU."""

    def __init__(self, int8: bool) -> None:
        self.core = ov.Core()
        # Some AVX2 laptops list bf16 as an ability, though OpenVINO would not choose it there.
        fast_bf16 = self.core.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16
        x86 = platform.machine().lower() in {"x86_64", "amd64"}
        self._int8 = x86 and int8
        # Around 8-bit layers, bf16 would round away what the scaling keeps.
        precision = "bf16" if x86 and fast_bf16 and not self._int8 else "f32"
        self.name = f"openvino-{'int8' if self._int8 else precision}"
        # Pinned threads of two processes would all pick the same cores.
        settings = {"INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
        self.core.set_property("CPU", settings)
        if self._int8:
            # Generating fused kernels triples this graph's load time and gains no speed. The
            # switch is not public, so a later OpenVINO may refuse it.
            with suppress(RuntimeError):
                self.core.set_property("CPU", {"SNIPPETS_MODE": "DISABLE"})

    def compile(self, network: "Network", size: int) -> Any:
        from speciesid.networks.convert import check_conversion, to_openvino

        try:
            graph = to_openvino(network, size, self._int8)
            compiled = self.core.compile_model(graph, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
            if not self._int8:  # Made-up pictures say nothing of what 8 bits cost on photos.
                check_conversion(network, size, lambda pixels: compiled(pixels)[0])
        except Exception as error:
            raise CannotCompile(describe(error)) from error
        return compiled
