"""Clips, events, the server and some formats, at a usual size and at ten times that."""

import os
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

import av
from PIL import Image

import speciesid
from measure import SPECIESID, header, row, run, run_api, seconds_for
from parts.inputs import photos_in
from parts.server import asking

USUAL = 200
PROJECT = """title = "Benchmark"
samplingDesign = "targeted"
captureMethod = ["activityDetection"]
individualAnimals = false
contributors = [{ title = "Benchmark" }]
"""
DEPLOYMENTS = """deploymentID,latitude,longitude,deploymentStart,deploymentEnd
camera,0,0,2026-01-01T00:00Z,2027-01-01T00:00Z
"""


def card(folder, photos, count):
    """Bursts of ten frames, an hour apart."""
    (folder := folder / "camera").mkdir(parents=True)
    for number, photo in zip(range(count), cycle(photos)):
        time = datetime(2026, 5, 1) + timedelta(hours=number // 10, seconds=number % 10)
        (exif := Image.Exif())[0x8769] = {0x9003: f"{time:%Y:%m:%d %H:%M:%S}"}
        Image.open(photo).save(folder / f"{number:05}.jpg", exif=exif)
    return folder


def clip(path, photos, seconds):
    """720p at 25 frames a second, with another photo every five seconds."""
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, options={"preset": "superfast"})
        stream.codec_context.width, stream.codec_context.height = 1280, 720
        for photo in photos[: seconds // 5]:
            picture = av.VideoFrame.from_image(Image.open(photo).resize((1280, 720)))
            pixels = picture.to_ndarray(format="yuv420p")
            for _ in range(125):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "yuv420p")))
        file.mux(stream.encode())
    return path


def both(command, source, out, *model, **options):
    """Through the command and through Python, each into a place of its own."""
    options = {name: os.fspath(x) if isinstance(x, Path) else x for name, x in options.items()}
    flags = [
        f"--{name}" + ("" if value is True else f"={value}") for name, value in options.items()
    ]
    flags += [f"--model={each}" for each in model]
    cli = run(SPECIESID, command, source, *flags, "-o", out.with_stem(f"{out.stem}-cli"))
    call = f"speciesid.{'survey' if command == 'predict' else command}(*given, **{options})"
    return cli, run_api(call, *model, source, out)


def measure(inputs):
    model, photos = inputs.ca, photos_in(inputs.data / "butterflies")
    run(SPECIESID, "cache", "fill", "--model", model, "--detect")
    (project := inputs.scratch / "project.toml").write_text(PROJECT)
    (deployments := inputs.scratch / "deployments.csv").write_text(DEPLOYMENTS)
    facts = {"events": 60, "project": project, "deployments": deployments, "coordinates": True}
    measured = []
    for times in (1, 10):
        frames = card(home := inputs.scratch / f"visits{times}", photos, USUAL * times)
        speciesid.survey(model, frames, results := home / "frames.csv")
        video = clip(home / "clip.mp4", photos, 20 * times)
        few = inputs.links(f"detect{times}", photos_in(inputs.germany), 10 * times)
        own = {
            ("`predict --events`", USUAL): both(
                "predict", frames, home / "e.csv", model, events=60
            ),
            ("A 720p clip, in seconds", 20): both("predict", video, home / "v.csv", model),
            ("`predict --detect`", 10): both("predict", few, home / "d.csv", model, detect=True),
            ("`convert --events`", USUAL): both("convert", results, home / "c.csv", events=60),
        }
        for name in ("xlsx", "xmp", "folders", "camtrap-dp"):
            more = facts if name == "camtrap-dp" else {}
            own[f"`convert` to `{name}`", USUAL] = both(
                "convert", results, home / name, format=name, **more
            )
        with asking("--model", model) as ask:
            ask(photos[:8])
            served = seconds_for(lambda ask=ask, frames=frames: ask(photos_in(frames)))
        measured.append((own, served))
    (usual, served), (many, served_many) = measured
    header("", "Size", "CLI", "API", "Ten times as many: CLI", "API", "Growth", "Memory")
    for key, (cli, api) in usual.items():
        large = many[key][0]
        memory = f"{cli.megabytes:.0f} to {large.megabytes:.0f} MB"
        row(*key, cli, api, *many[key], f"{large.seconds / cli.seconds:.1f}x", memory)
    times = f"{served:.2f} s", "", f"{served_many:.1f} s", f"{served_many / served:.1f}x"
    row("`serve`, with eight clients", USUAL, "", *times, "")
