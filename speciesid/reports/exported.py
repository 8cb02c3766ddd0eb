"""The files that go beside an exported graph, so that it can be used without speciesid."""

import json
from dataclasses import asdict

from speciesid import __version__
from speciesid.images.decode import MOST_STRETCH, PADDING
from speciesid.store.folder import Model

LABELS, FACTS = "labels.txt", "model.json"


def companion_files(model: Model, int8: bool) -> dict[str, str]:
    config = model.config
    facts = {
        "model": model.version,
        "software": f"speciesid {__version__}",
        "int8": int8,
        "size": config.architecture.preprocessing.size,
        "most_stretch": MOST_STRETCH,
        "padding": PADDING,
        "thresholds": asdict(config.thresholds),
        "notes": config.notes,
        "credit": config.training.get("credit"),
        "taxa": [{"name": taxon.name, **asdict(taxon)} for taxon in config.taxa],
    }
    return {
        LABELS: "".join(f"{' '.join(taxon.label.splitlines())}\n" for taxon in config.taxa),
        FACTS: json.dumps(facts, ensure_ascii=False, indent=1) + "\n",
    }
