"""Images a second through the network alone, in each CPU runtime. Needs the bench extra.

python benchmarks/engines.py
"""

import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from measure import header, row
from speciesid import Recipe
from speciesid.engines import open_engine
from speciesid.media.prefetch import cores
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.nn.network import build_network

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 224, 224, 3), np.uint8)


def rate(embed, batch_size=1):
    batches = np.split(PIXELS, len(PIXELS) // batch_size)
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(embed, batches[:2]))
        start = time.perf_counter()
        list(pool.map(embed, batches))
    return f"{len(PIXELS) / (time.perf_counter() - start):.1f}"


def onnx_rates(blueprint, folder):
    import onnxruntime  # After speciesid, which turns its telemetry off.
    from onnxruntime.quantization import quantize_dynamic

    plain, int8 = folder / "plain.onnx", folder / "int8.onnx"
    example = torch.from_numpy(PIXELS[:1])
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(build_network(blueprint), example, plain, input_names=["x"], dynamo=False)
    quantize_dynamic(plain, int8, ["MatMul"], per_channel=True, reduce_range=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # A photo a core, as in the other runtimes.
    sessions = [onnxruntime.InferenceSession(path, options) for path in (plain, int8)]
    return [rate(lambda x, session=session: session.run(None, {"x": x})) for session in sessions]


def main(folder):
    header("", "torch fp32", "ONNX Runtime", "ONNX Runtime int8", "OpenVINO", "OpenVINO int8")
    for name in ("dinov2-s", "efficientnet_b0"):
        architecture = architecture_for(Recipe(name="bench", backbone=name))
        compiled = []
        for int8 in (False, True):
            backbone = replace(architecture.backbone, int8=int8)
            engine = open_engine(Blueprint(replace(architecture, backbone=backbone)), "cpu")
            compiled.append(rate(engine.embed))
        blueprint = Blueprint(architecture)
        eager = rate(open_engine(blueprint, "torch-cpu").embed, 8)
        row(name, eager, *onnx_rates(blueprint, folder), *compiled)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
