"""The tuned peer: the stock model converted beforehand, in OpenVINO's default precision, with the
throughput hint, a compiled-model cache, an async queue and threaded `draft()` decoding.

python tuned.py MODEL.xml PHOTO_OR_FOLDER
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import openvino as ov
from PIL import Image


def decode(path):
    with Image.open(path) as image:
        image.draft("RGB", (224, 224))
        return np.array(image.convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))[None]


def main(model, target):
    paths, best = sorted(target.rglob("*.jpg")) or [target], {}

    def keep(request, path):
        best[path] = request.get_output_tensor().data.argmax()

    hint = "THROUGHPUT" if len(paths) > 1 else "LATENCY"
    settings = {"PERFORMANCE_HINT": hint, "CACHE_DIR": str(model.with_suffix(".cache"))}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        decoded = pool.map(decode, paths)
        queue = ov.AsyncInferQueue(ov.Core().compile_model(model, "CPU", settings))
        queue.set_callback(keep)
        for path, pixels in zip(paths, decoded, strict=True):
            queue.start_async(pixels, path)
        queue.wait_all()
    for path in paths:
        print(path, best[path], sep="\t")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
