"""A whole model as one graph, for runtimes that know nothing of speciesid."""

import logging
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import get_ident

import numpy as np
import onnxruntime
import openvino as ov
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from speciesid.engines.convert import check_conversion
from speciesid.engines.openvino import lasting_core
from speciesid.errors import ModelError, describe
from speciesid.media.decode import Pixels
from speciesid.models.blueprint import Blueprint
from speciesid.models.folder import Model
from speciesid.models.vectors import Floats
from speciesid.nn.classifier import TorchHead
from speciesid.nn.network import Network, build_network

INPUT, OUTPUTS = "pixels", ["probabilities", "familiarity", "features"]
_OPSET = 18

Run = Callable[[Pixels], list[Floats]]
"""From one photo in a batch of its own to `OUTPUTS`. Thread-safe."""


class _Whole(nn.Module):
    def __init__(self, network: Network, model: Model) -> None:
        super().__init__()
        self.network = network
        self.head = TorchHead(model.head, model.config.calibration.temperature)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.network(pixels)
        return self.head(features).softmax(dim=1), self.head.ood_score(features), features


def write_onnx(model: Model, path: Path) -> None:
    blueprint = Blueprint.of(model)
    network = build_network(blueprint)
    example = torch.zeros(1, blueprint.size, blueprint.size, 3, dtype=torch.uint8)
    try:
        with quietly(), torch.no_grad():
            program = torch.onnx.export(
                _Whole(network, model).eval(),
                (example,),
                input_names=[INPUT],
                output_names=OUTPUTS,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program
        ClearMetadataAndDocStringPass()(program.model)  # Each node names its source file.
        program.save(path, external_data=False)
        run = runner(path)
        check_conversion(network, blueprint.size, lambda pixels: run(pixels)[2])
    except Exception as error:  # A plugin's code, the exporter's or the runtime's.
        name, why = blueprint.architecture.backbone.name, describe(error.__cause__ or error)
        raise ModelError(f"This model, on {name}, cannot be exported: {why}") from error


def read_for_openvino(path: Path) -> ov.Model:
    try:
        return lasting_core(str(path), os.getpid()).read_model(path)
    except RuntimeError as error:
        raise ModelError(
            "OpenVINO lacks something that this model uses. Try --format onnx."
        ) from error


def runner(path: Path) -> Run:
    """Each call takes one core."""
    if path.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda pixels: session.run(None, {INPUT: pixels})
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    compiled = lasting_core(str(path), os.getpid()).compile_model(path, "CPU", settings)
    requests: dict[int, ov.InferRequest] = defaultdict(compiled.create_infer_request)
    # OpenVINO's bindings deadlock if their first use of NumPy is on two threads at once.
    compiled(np.zeros(compiled.input().shape, np.uint8))
    return lambda pixels: list(requests[get_ident()].infer(pixels).to_tuple())


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter and the quantiser give advice that is meant for their caller."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
