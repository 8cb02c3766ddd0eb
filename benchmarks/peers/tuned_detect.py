"""The tuned peer for uncropped photos: DETR at 640 px, a crop, and the classifier, each in OpenVINO
with the throughput hint, a compiled-model cache and threaded `draft()` decoding.

python tuned_detect.py DETR.xml MODEL.xml first|every FOLDER
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import openvino as ov
from PIL import Image

SHAPE, SURE = (640, 427), 0.7


def square(image, x, y, width, height):
    side = 1.1 * max(width * image.width, height * image.height) / 2
    x, y = x * image.width, y * image.height
    return (
        max(0, x - side),
        max(0, y - side),
        min(image.width, x + side),
        min(image.height, y + side),
    )


def main(detr, model, which, folder):
    core, own = ov.Core(), threading.local()
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "CACHE_DIR": f"{model}.cache"}
    networks = [core.compile_model(each, "CPU", settings) for each in (detr, model)]
    _ = ov.Tensor(np.zeros(1)).data  # The first use of NumPy deadlocks if two threads share it.

    def start():
        own.detect, own.classify = (each.create_infer_request().infer for each in networks)

    def name(path):
        with Image.open(path) as image:
            image.draft("RGB", (2 * SHAPE[0], 2 * SHAPE[1]))
            image = image.convert("RGB")
        guesses = own.detect(np.array(image.resize(SHAPE, Image.BILINEAR))[None])[0].reshape(-1, 7)
        guesses = guesses[np.argsort(-guesses[:, 0])][: 1 if which == "first" else None]
        boxes = [square(image, *each[3:].tolist()) for each in guesses if each[0] > SURE]
        crops = (image.resize((224, 224), Image.BICUBIC, box) for box in boxes or [None])
        return [own.classify(np.array(crop)[None])[0].argmax() for crop in crops]

    paths = sorted(Path(folder).rglob("*.jpg"))
    with ThreadPoolExecutor(os.cpu_count() + 1, initializer=start) as pool:
        for path, found in zip(paths, pool.map(name, paths), strict=True):
            print(*(f"{path}\t{best}" for best in found), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
