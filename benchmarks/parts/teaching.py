"""`finetune --recipe quick` on 2,625 photos of 525 classes, and again with ten more."""

import os
from unittest.mock import patch

from measure import PYTHON, SPECIESID, header, row, run, run_api
from parts.inputs import PEERS, photos_in

API = "speciesid.finetune(given[2:], given[0], recipe='quick', "
API += "settings=dict(backbone=given[1], crop='no'))"


def measure(inputs):
    header(
        "Backbone", "First", "10 more: CLI", "API", "Against the first", "Stock", "Against stock"
    )
    data, spare = inputs.data / "birds525/valid", photos_in(inputs.data / "birds525/train")
    more = [inputs.links(f"more{start}", spare[start::123]) for start in (0, 50)]
    for backbone in ("efficientnet_b0", "dinov2-s"):
        out = inputs.scratch / f"taught-{backbone}"
        ours = (
            SPECIESID,
            "finetune",
            "--recipe",
            "quick",
            "--backbone",
            backbone,
            "--set=crop=no",
            data,
        )
        with patch.dict(os.environ, SPECIESID_CACHE=str(out / "cache")):
            first = run(*ours, "--out", out / backbone)
            again = run(*ours, more[0], "--out", out / "cli")
            api = run_api(API, out / "api", backbone, data, more[1])
        cells = [backbone, first, again, api, f"{first.seconds / again.seconds:.1f}x"]
        if not inputs.is_short:
            stock = run(
                PYTHON, PEERS / "stock_finetune.py", inputs.stock_weights(out / backbone), data
            )
            cells += stock, f"{stock.seconds / first.seconds:.1f}x"
        row(*cells)
