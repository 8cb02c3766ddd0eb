"""Made-up photos, and ways to run the product."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import numpy as np
import openpyxl
from PIL import Image

from speciesid import Observation
from speciesid.pipeline import Options
from speciesid.pipeline.decide import decide
from speciesid.pipeline.priors import build_priors, priors

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "samples/hoopoe-drawing.png"
SITE = ROOT / "tests/site"
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def patch(colour, seed, size=(48, 40)):
    """A mottled patch of one colour. Each seed gives another pattern."""
    noise = np.random.default_rng([seed, *colour]).normal(0, 25, (6, 6, 3))
    coarse = Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8))
    return coarse.resize(size, Image.Resampling.BICUBIC)


def write_class(folder, colour, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        patch(COLOURS.get(colour, colour), seed).save(folder / f"{seed}.png")


def write_classes(root, seeds=range(6)):
    for colour in COLOURS:
        write_class(root / colour, colour, seeds)
    return root


def tagged(taken="2026:05:17 06:30:09", place=None):
    """EXIF with a capture time, and perhaps a latitude and longitude."""
    exif = Image.Exif()
    exif[0x8769] = {0x9003: taken, 0x9011: "+05:30"}
    if place:
        north, east = place
        exif[0x8825] = {
            1: "NS"[north < 0],
            2: (abs(north), 0, 0),
            3: "EW"[east < 0],
            4: (abs(east), 0, 0),
        }
    return exif


def write_clip(path, pictures, fps=10, each=10, codec="libx264", tags=None, options=None):
    """Shows each picture for `each` frames."""
    import av

    with av.open(path, "w", options=options or {}) as clip:
        clip.metadata.update(tags or {})
        stream = clip.add_stream(codec, fps)
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for picture in pictures:
            for _ in range(each):
                clip.mux(stream.encode(av.VideoFrame.from_image(picture)))
        clip.mux(stream.encode())
    return path


def write_burst(folder, frames, start=0):
    """A colour for each frame, by its second after 06:30. Gives the paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:02}.jpg" for number in range(start, start + len(frames))]
    for seed, (path, (second, colour)) in enumerate(zip(paths, frames.items(), strict=True), start):
        exif = tagged(f"2026:05:17 06:{30 + second // 60}:{second % 60:02}", (5, 6))
        patch(COLOURS[colour], seed % 6).save(path, exif=exif, quality=90 + seed // 6)
    return paths


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def start(*args, **env):
    """Python in a new process, with the tiny plugin installed. None unsets a variable."""
    env = {**os.environ, "PYTHONPATH": SITE, **env}
    return subprocess.Popen(
        [sys.executable, *map(str, args)],
        env={name: str(value) for name, value in env.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def finish(process):
    out, err = process.communicate(timeout=280)
    return process.returncode, out, err


def python(*args, **env):
    return finish(start(*args, **env))


@contextmanager
def serving(handler):
    """A loopback HTTP server. Gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def install(folder, name, module):
    """Make `module` a plugin for any process that has `folder` on its path."""
    (info := folder / f"{module}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[speciesid]\n{name} = {module}\n")


def blocks(page):
    """The language and text of each block of code in a page of the docs."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"))


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


def plugin(folder, name, source):
    """Write a plugin of one module. Gives what puts it on a new process's path."""
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(textwrap.dedent(source))
    install(folder, name, name)
    return {"PYTHONPATH": f"{SITE}{os.pathsep}{folder}"}


def detection(x, category="1", conf=0.9):
    return {"category": category, "conf": conf, "bbox": [x, 0.1, 0.2, 0.4]}


def detector_file(path, images, **more):
    entries = [{"file": file, "detections": found} for file, found in images.items()]
    path.write_text(json.dumps({"images": entries, **more}))
    return path


def answer_to(identifier, scores, threshold=None, species_list=None, **measurements):
    """The record that the stages after `classify` make of these scores."""
    seen = Observation("x", scores=np.array(scores), measurements=measurements)
    options = Options(top_k=3, threshold=threshold)
    _, options = identifier.plan([], options, species_list, measurements or None)
    weighed = priors([seen], build_priors(identifier.taxa, options.priors))
    return next(decide(weighed, identifier.pipeline.rules(options), identifier.model, False))


def write_textures(root, seeds):
    """Stripes of any colour, phase and width. Only their direction tells the classes apart."""
    y, x = np.mgrid[:32, :32]
    for number, (label, along) in enumerate(
        {"across": y, "down": x, "slanted": (x + y) * 0.7}.items()
    ):
        (root / label).mkdir(parents=True)
        for seed in seeds:
            rng = np.random.default_rng([seed, number])
            wave = np.sin(along * rng.uniform(0.7, 1.3) + rng.uniform(0, 7))[..., None]
            pixels = rng.uniform(70, 185, 3) + 35 * wave + rng.normal(0, 12, (32, 32, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / label / f"{seed}.png")
    return root


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def downloaded(page, button="#download", name="corrections.csv"):
    with page.expect_download() as saved:
        page.click(button)
    return Path(shutil.copy(saved.value.path(), name))
