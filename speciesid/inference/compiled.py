"""The CPU engine: OpenVINO, on a network that is compiled once and then needs no torch."""

import ctypes
import os
import platform
import threading
import zlib
from contextlib import suppress
from queue import SimpleQueue
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from speciesid.images.decode import Pixels
from speciesid.inference.engine import Seen
from speciesid.inference.runtime import CannotCompile, Runtime, ov
from speciesid.networks.blueprint import Blueprint
from speciesid.progress import say
from speciesid.store.atomic import atomic_file
from speciesid.store.cache import cache_folder, cache_key, unwritable

Blob = NDArray[np.uint8]


class CompiledEngine:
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

    def prepare(self) -> None:
        self._requests(alone=True)

    def embed(self, pixels: Pixels, alone: bool = False) -> Seen:
        idle = self._requests(alone)
        request = idle.get()
        try:
            outputs = [request.infer(photo[None]).to_tuple() for photo in pixels]
            return Seen(*map(np.concatenate, zip(*outputs, strict=True)))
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
        with suppress(OSError), self._path.open("rb", buffering=0) as file:
            checksum, blob = file.read(4), np.fromfile(file, np.uint8)
            if blob.size and checksum == _checksum(blob):
                return blob
        return None

    def _compile(self) -> Blob:
        from filelock import FileLock

        name, size = self._blueprint.architecture.backbone.name, self._blueprint.size
        say(f"Compiling {name} at {size} px for this CPU. This happens once.")
        try:
            with FileLock(self._path.with_suffix(".lock")):
                if (blob := self._cached()) is None:  # Another process may have held the lock.
                    blob = self._export()
                    with atomic_file(self._path) as file:
                        file.writelines([_checksum(blob), blob.data])
        except OSError as error:
            raise unwritable(self._path.parent, error) from error
        return blob

    def _export(self) -> Blob:
        say("  1/2 Building the network")
        from speciesid.networks.network import build_network

        network = build_network(self._blueprint)
        say("  2/2 Converting it")
        try:
            compiled = self._runtime.compile(network, self._blueprint.size)
        except CannotCompile as error:
            self._refusal.write_text(str(error), "utf-8")
            raise
        return np.frombuffer(compiled.export_model().getbuffer(), np.uint8).copy()


_engines: WeakSet[CompiledEngine] = WeakSet()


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
