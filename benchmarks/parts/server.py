"""The HTTP API with eight clients, against the same photos as a folder in a live process."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from measure import SPECIESID, header, row, seconds_for
from parts.inputs import photos_in
from speciesid import load

CLIENTS = 8


@contextmanager
def asking(*model):
    """Gives a function that has some photos named, each in a request of its own."""
    command = (SPECIESID, "serve", "--no-browser", "--port=0", "--quiet", *model)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address, own = server.stdout.readline().split()[2], threading.local()

        def connect():
            own.client = httpx.Client(base_url=address, timeout=600, trust_env=False, verify=False)

        def ask(photo):
            own.client.post("api/predict", files={"file": photo.read_bytes()}).raise_for_status()

        try:
            with ThreadPoolExecutor(CLIENTS, initializer=connect) as pool:
                yield lambda photos: list(pool.map(ask, photos))
        finally:
            server.terminate()


def measure(inputs):
    header("Task", "Photos", "Folder, a second", f"{CLIENTS} clients", "Share")
    for task, folder in (("birds", inputs.germany), ("birds-525", inputs.field)):
        photos, model = photos_in(folder), load(task)
        with asking("--task", task) as ask:
            calls = lambda some, model=model: list(model.predict_many(some)), ask
            for call in calls:
                call(photos[:CLIENTS])
            own, served = (seconds_for(lambda c=c, p=photos: c(p)) for c in calls)
        rates = (f"{len(photos) / seconds:.1f}" for seconds in (own, served))
        row(f"`{task}`", len(photos), *rates, f"{own / served:.0%}")
