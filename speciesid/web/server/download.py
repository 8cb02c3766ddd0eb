"""Records as a file to download, in any format."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import Response

from speciesid.batch.convert import convert
from speciesid.errors import SpeciesIdError
from speciesid.formats.corrections import Row
from speciesid.plugin.contracts import Format
from speciesid.plugin.registry import registry
from speciesid.records import Prediction
from speciesid.web.server.project import as_jsonl
from speciesid.web.server.store import as_csv

# These formats share their suffix with a plainer one, so they do not claim it.
_SUFFIXES = {"megadetector": ".json", "darwin-core": ".csv"}


def _is_offered(format: Format) -> bool:
    """A tree reads the files that records name, and Camtrap DP needs a project's facts."""
    return format.kind != "tree" and format.name != "camtrap-dp"


def offered_formats() -> list[dict[str, Any]]:
    return [
        {"name": each.name, "description": each.description}
        for each in registry().formats.items.values()
        if _is_offered(each)
    ]


def download(
    records: Sequence[Prediction], verdicts: Sequence[Row], name: str, **options: Any
) -> Response:
    """A format that is a folder comes as a zip."""
    if not _is_offered(format := registry().formats.get(name)):
        raise SpeciesIdError(f"The format {name} is written by `speciesid convert`.")
    with tempfile.TemporaryDirectory() as scratch:
        results, corrections = Path(scratch, "in.jsonl"), Path(scratch, "verdicts.csv")
        results.write_bytes(as_jsonl(records))
        corrections.write_bytes(as_csv(verdicts))
        out = Path(scratch, _file_name(format))
        if format.is_in_place:
            out.mkdir()
        convert(results, out, format=name, corrections=corrections if verdicts else None, **options)
        if out.is_dir():
            out = Path(shutil.make_archive(str(out), "zip", out))
        headers = {"Content-Disposition": f'attachment; filename="{out.name}"'}
        return Response(out.read_bytes(), headers=headers, media_type="application/octet-stream")


def _file_name(format: Format) -> str:
    if format.suffixes:
        return f"results{format.suffixes[0]}"
    return f"results-{format.name}{_SUFFIXES.get(format.name, '')}"
