"""Time and peak memory of a survey as it grows, of resuming it, and of its review page.

python benchmarks/survey.py DATA [MODEL]

The files are links to butterfly photos. Unless a model is given, the `quick` one is trained on
them: it is small and fast, so whatever grows with the survey shows more than it would with birds.
"""

import shutil
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from measure import SPECIESID, header, row, run


def measured(*command):
    ran = run(*command)
    return f"{ran.seconds:.1f} s, {ran.megabytes:.0f} MB"


def page_times(page):
    """Opening the page, and the mean of 50 key presses."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        tab = browser.new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector(".card")
        opened = time.perf_counter()
        for _ in range(50):
            tab.keyboard.press("1")
        return f"{opened - start:.1f} s, {(time.perf_counter() - opened) * 20:.0f} ms"


def main(scratch, data, model=None):
    photos = sorted(Path(data).absolute().glob("butterflies/train/*/*"))
    if not model:
        model = scratch / "model"
        run(
            SPECIESID, "finetune", Path(data, "butterflies/train"), "--recipe=quick", "--out", model
        )
    run(SPECIESID, "predict", photos[0], "--model", model)
    rows = []
    for count in (2_000, 20_000):
        card, out = scratch / str(count), scratch / f"{count}.csv"
        for number, photo in zip(range(count), cycle(photos)):
            link = card / f"{100 + number // 1000}CAMERA" / f"{number}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(photo)
        predict = (SPECIESID, "predict", card, "--model", model, "-o", out)
        cells = [measured(*predict), measured(*predict), measured(SPECIESID, "review", out)]
        rows.append([f"{count:,}", *cells, scratch / f"{count}-review/index.html"])
    header("Files", "`predict -o`", "Again", "`review`", "Opening the page, a key press")
    for *cells, page in rows:
        row(*cells, page_times(page))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
