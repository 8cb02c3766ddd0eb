"""The CPU engine: OpenVINO, on a graph that is converted once and then needs no torch."""

import platform
import queue
import tempfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import openvino as ov
from filelock import FileLock

from speciesid.errors import describe
from speciesid.images.decode import Pixels
from speciesid.networks.blueprint import Blueprint
from speciesid.progress import say
from speciesid.store.atomic import atomic_file
from speciesid.store.cache import cache_folder, cache_key, unwritable
from speciesid.store.folder import Floats

_GRAPH, _WEIGHTS = "graph.xml", "graph.bin"


class CannotCompile(Exception):
    """OpenVINO lacks something that the network uses."""


class CompiledEngine:
    batch_size = 1  # One photo a stream keeps the activations in each core's own cache.

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._core = ov.Core()
        x86 = platform.machine().lower() in {"x86_64", "amd64"}
        self._int8 = x86 and blueprint.architecture.backbone.int8
        # Around 8-bit layers, bf16 would round away what the scaling keeps.
        bf16 = x86 and not self._int8 and self._has("BF16")
        self._precision = "bf16" if bf16 else "f32"
        self.name = f"openvino-{'int8' if self._int8 else self._precision}"
        key = cache_key(blueprint.key(), self._int8, ov.get_version())
        self._path = cache_folder("compiled") / f"{key}.zip"
        self._compiling = threading.Lock()
        self._idle: dict[bool, queue.SimpleQueue[ov.InferRequest]] = {}
        if not self._path.exists():
            self._convert()

    def embed(self, pixels: Pixels, alone: bool = False) -> Floats:
        idle = self._requests(alone)
        request = idle.get()
        try:
            return np.concatenate([request.infer(photo[None])[0] for photo in pixels])
        finally:
            idle.put(request)

    def _has(self, capability: str) -> bool:
        return capability in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def _requests(self, alone: bool) -> "queue.SimpleQueue[ov.InferRequest]":
        """All cores work on a lone photo; a job gets a photo a stream."""
        with self._compiling:
            if alone not in self._idle:
                settings = {
                    "PERFORMANCE_HINT": "LATENCY" if alone else "THROUGHPUT",
                    "INFERENCE_PRECISION_HINT": self._precision,
                    # Pinned threads of two processes would all pick the same cores.
                    "ENABLE_CPU_PINNING": False,
                }
                compiled = self._core.compile_model(self._read(), "CPU", settings)
                idle: queue.SimpleQueue[ov.InferRequest] = queue.SimpleQueue()
                for _ in range(compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")):
                    idle.put(compiled.create_infer_request())
                self._idle[alone] = idle
            return self._idle[alone]

    def _read(self) -> ov.Model:
        try:
            return self._unpack()
        except Exception:  # However the cached file was damaged, the cure is to make it again.
            self._path.unlink(missing_ok=True)
            self._convert()
            return self._unpack()

    def _unpack(self) -> ov.Model:
        # A zip makes the two files one, and its checksums catch damage that OpenVINO would run.
        with zipfile.ZipFile(self._path) as archive:
            return self._core.read_model(archive.read(_GRAPH), archive.read(_WEIGHTS))

    def _convert(self) -> None:
        name, size = self._blueprint.architecture.backbone.name, self._blueprint.size
        say(f"Compiling {name} at {size} px for the CPU. This happens once.")
        try:
            with FileLock(self._path.with_suffix(".lock")):
                if not self._path.exists():  # Another process may have held the lock.
                    self._write(self._graph())
        except OSError as error:
            raise unwritable(self._path.parent, error) from error

    def _graph(self) -> ov.Model:
        say("  1/2 Building the network")
        from speciesid.networks.convert import to_openvino
        from speciesid.networks.network import build_network

        network = build_network(self._blueprint)
        say("  2/2 Converting it")
        try:
            return to_openvino(network, self._blueprint.size, self._int8)
        except Exception as error:
            raise CannotCompile(describe(error)) from error

    def _write(self, graph: ov.Model) -> None:
        with tempfile.TemporaryDirectory() as scratch, atomic_file(self._path) as file:
            ov.save_model(graph, Path(scratch, _GRAPH), compress_to_fp16=False)
            with zipfile.ZipFile(file, "w") as archive:
                for name in (_GRAPH, _WEIGHTS):
                    archive.write(Path(scratch, name), name)
