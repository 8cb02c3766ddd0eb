"""Exported networks on one core, each in a process that has only its runtime and NumPy."""

import speciesid
from measure import PYTHON, header, row, run
from parts.inputs import photos_in

PROGRAM = """
import os, statistics, sys, time
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import numpy as np
pixels = np.random.default_rng(0).integers(0, 256, (1, *[int(sys.argv[2])] * 2, 3), np.uint8)
if sys.argv[1].endswith(".onnx"):
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    call = lambda: session.run(None, {"pixels": pixels})
else:
    import openvino
    request = openvino.compile_model(sys.argv[1], "CPU").create_infer_request()
    call = lambda: request.infer(pixels)
seconds = []
for _ in range(60):
    start = time.perf_counter()
    call()
    seconds.append(time.perf_counter() - start)
print(statistics.median(seconds))
"""


def measure(inputs):
    data = inputs.data / "butterflies"
    settings = {"epochs": 3, "image_size": 160}
    small = speciesid.finetune(
        data / "train", inputs.scratch / "ca160", recipe="bats-ca", settings=settings
    )
    few = inputs.links("ranges", photos_in(data / "train")[::15])
    models = [
        ("EfficientNet-CA", inputs.ca, 224, data),
        ("EfficientNet-CA at 160 px", small.folder, 160, data),
        ("EfficientNet-B5", inputs.b5, 224, few),
    ]
    header("", "File", "Size", "Peak memory", "Latency", "Images a second", "Top-1 change")
    for title, model, size, photos in models:
        for int8 in (False, True):
            out = inputs.scratch / f"{model.name}-{int8}"
            for each in speciesid.export(model, out, int8=int8, data=photos if int8 else None):
                ran = run(PYTHON, "-c", PROGRAM, each.path, str(size))
                seconds, trained = float(ran.output), int8 and photos == data
                row(
                    title,
                    each.format + " int8" * int8,
                    f"{each.megabytes:.1f} MB",
                    f"{ran.megabytes:.0f} MB",
                    f"{1000 * seconds:.1f} ms",
                    f"{1 / seconds:.0f}",
                    f"{100 * (each.accuracy - each.float_accuracy):+.1f}" if trained else "",
                )
