"""One photo as a whole command, with a warm cache and with an empty one."""

import os
from unittest.mock import patch

from measure import header, row, run, run_api, table
from parts.folders import OURS
from parts.inputs import photos_in

API = "print(speciesid.load(given[0]).predict(given[1]).name)"


def measure(inputs):
    header("One photo", "CLI", "API", "Tuned", "Stock", "Against stock", "Memory", "Stock's")
    photos = {"birds": photos_in(inputs.germany)[0], "birds-525": photos_in(inputs.crops)[0]}
    for task, photo in photos.items():
        ours = (*OURS, "--task", task, photo)
        cli, api = run(*ours, repeats=7), run_api(API, task, photo, repeats=5)
        tuned, plain = (run(*peer(task), photo, repeats=3) for peer in (inputs.tuned, inputs.stock))
        memory = (f"{each.megabytes:,.0f} MB" for each in (cli, plain))
        row(f"`{task}`", cli, api, tuned, plain, f"{plain.seconds / cli.seconds:.1f}x", *memory)
    table("The first run after the download", "")
    for task, photo in photos.items():
        with patch.dict(os.environ, SPECIESID_CACHE=str(inputs.scratch / f"empty-{task}")):
            row(f"`{task}`", run(*OURS, "--task", task, photo))
