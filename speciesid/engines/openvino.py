"""OpenVINO's CPU runtime, imported lightly and set to the precision that suits a backbone."""

import ctypes
import os
import platform
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from speciesid.engines import Embedded
from speciesid.errors import describe
from speciesid.files import atomic_file
from speciesid.media.decode import Pixels
from speciesid.models.blueprint import Blueprint
from speciesid.models.cache import cache_folder, cache_key, unwritable
from speciesid.progress import log

if TYPE_CHECKING:
    from speciesid.nn.network import Network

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


@cache
def lasting_core(purpose: str, process: int) -> Any:
    """Never freed. Each sets a stack for signals, and puts the former one back when it goes. If
    two go out of order, that is freed memory, and the next signal kills the process."""
    return ov.Core()


class CannotCompile(Exception):
    """OpenVINO lacks something that the network uses."""


class Runtime:
    """OpenVINO, set to the precision that suits a backbone and this CPU."""

    def __init__(self, int8: bool) -> None:
        # Some AVX2 laptops list bf16 as an ability, though OpenVINO would not choose it there.
        untouched = lasting_core("defaults", os.getpid())
        fast_bf16 = untouched.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16
        x86 = platform.machine().lower() in {"x86_64", "amd64"}
        self._int8 = x86 and int8
        # Around 8-bit layers, bf16 would round away what the scaling keeps.
        precision = "bf16" if x86 and fast_bf16 and not self._int8 else "f32"
        self.name = f"openvino-{'int8' if self._int8 else precision}"
        self.core = lasting_core(self.name, os.getpid())
        # Pinned threads of two processes would all pick the same cores.
        settings = {"INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
        self.core.set_property("CPU", settings)
        if self._int8:
            # Generating fused kernels triples this graph's load time and gains no speed. The
            # switch is not public, so a later OpenVINO may refuse it.
            with suppress(RuntimeError):
                self.core.set_property("CPU", {"SNIPPETS_MODE": "DISABLE"})

    def compile(self, network: "Network", size: int) -> Any:
        from speciesid.engines.convert import check_conversion, to_openvino

        try:
            graph = to_openvino(network, size, self._int8)
            compiled = self.core.compile_model(graph, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
            if not self._int8:  # Made-up pictures say nothing of what 8 bits cost on photos.
                check_conversion(network, size, lambda pixels: compiled(pixels)[0])
        except Exception as error:
            raise CannotCompile(describe(error)) from error
        return compiled


Blob = NDArray[np.uint8]


class OpenVinoEngine:
    batch_size = 1  # One photo a stream keeps the activations in each core's own cache.

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._runtime = Runtime(blueprint.architecture.backbone.int8)
        self.name = self._runtime.name
        key = cache_key(blueprint.key(), self.name, ov.get_version(), _instruction_sets())
        self._path = cache_folder("compiled") / f"{key}.bin"
        self._refusal = self._path.with_suffix(".refused")
        self._blobs: list[Blob] = []
        self._loading = threading.Lock()
        self._idle: dict[bool, SimpleQueue[Any]] = {}
        _engines.add(self)
        if not self._path.exists():
            if self._refusal.exists():
                raise CannotCompile(self._refusal.read_text("utf-8"))
            self._compile()

    def forget_threads(self) -> None:
        """A fork has none of OpenVINO's threads. Using them hangs, and so does ending them."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._idle, self._runtime)))
        self._idle, self._loading = {}, threading.Lock()

    def prepare(self, alone: bool) -> None:
        self._requests(alone)

    def embed(self, pixels: Pixels, alone: bool = False) -> Embedded:
        idle = self._requests(alone)
        request = idle.get()
        try:
            outputs = [request.infer(photo[None]).to_tuple() for photo in pixels]
            return Embedded(*map(np.concatenate, zip(*outputs, strict=True)))
        finally:
            idle.put(request)

    def _requests(self, alone: bool) -> SimpleQueue[Any]:
        """All cores work on a lone photo; a job gets a photo a stream."""
        with self._loading:
            if alone not in self._idle:
                hint = {"PERFORMANCE_HINT": "LATENCY" if alone else "THROUGHPUT"}
                if (blob := self._cached()) is None:
                    blob = self._compile()
                tensor = ov.Tensor(blob, shared_memory=True)
                compiled = self._runtime.core.import_model(tensor, "CPU", hint)
                self._blobs.append(blob)  # OpenVINO reads the weights from where they lie.
                idle: SimpleQueue[Any] = SimpleQueue()
                for _ in range(compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")):
                    idle.put(compiled.create_infer_request())
                self._idle[alone] = idle
            return self._idle[alone]

    def _cached(self) -> Blob | None:
        """The cached network, unless it is missing or damaged. OpenVINO would run either."""
        with suppress(OSError, ValueError):
            blob, checksum = np.split(np.asarray(np.memmap(self._path, np.uint8, "c")), [-4])
            if blob.size and checksum.tobytes() == _checksum(blob):
                return blob
        return None

    def _compile(self) -> Blob:
        from filelock import FileLock

        name, size = self._blueprint.architecture.backbone.name, self._blueprint.size
        log.info(f"Compiling {name} at {size} px for this CPU. This happens once.")
        try:
            with FileLock(self._path.with_suffix(".lock")):
                if (blob := self._cached()) is None:  # Another process may have held the lock.
                    blob = self._export()
                    with atomic_file(self._path) as file:
                        file.writelines([blob.data, _checksum(blob)])
        except OSError as error:
            raise unwritable(self._path.parent, error) from error
        return blob

    def _export(self) -> Blob:
        log.info("  1/2 Building the network")
        from speciesid.nn.network import build_network

        network = build_network(self._blueprint)
        log.info("  2/2 Converting it")
        try:
            compiled = self._runtime.compile(network, self._blueprint.size)
        except CannotCompile as error:
            self._refusal.write_text(str(error), "utf-8")
            raise
        return np.frombuffer(compiled.export_model().getbuffer(), np.uint8).copy()


_engines: WeakSet[OpenVinoEngine] = WeakSet()


def _after_fork() -> None:
    for engine in _engines:
        engine.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _checksum(blob: Blob) -> bytes:
    return zlib.crc32(blob.data).to_bytes(4)


def _instruction_sets() -> list[object]:
    """A compiled network suits one kind of CPU, and a cluster's kinds may share a cache."""
    found = np.show_config(mode="dicts")["SIMD Extensions"]
    return [platform.machine(), found, os.environ.get("ONEDNN_MAX_CPU_ISA")]
