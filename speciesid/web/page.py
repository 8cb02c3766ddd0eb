"""The page as one piece of HTML, since a browser loads no modules beside a local file."""

import base64
import json
import secrets
from importlib.resources import files
from string import Template
from typing import Any

from speciesid import __version__
from speciesid.formats.corrections import COLUMNS
from speciesid.taxonomy.checklist import LATIN
from speciesid.taxonomy.names import NO_NAME

_SCRIPT = "data:text/javascript;base64,"


def page_html(data: dict[str, Any]) -> str:
    """Each module of `static` is imported as app/NAME.js."""
    parts = sorted(files(__package__).joinpath("static").iterdir(), key=lambda part: part.name)
    modules = {
        f"app/{part.name}": _SCRIPT + base64.b64encode(part.read_bytes()).decode()
        for part in parts
        if part.name.endswith(".js")
    }
    text = {part.name: part.read_text("utf-8") for part in parts if part.is_file()}
    rules = {"columns": COLUMNS, "no_name": NO_NAME, "latin": LATIN.pattern, "version": __version__}
    return Template(text["index.html"]).substitute(
        nonce=secrets.token_urlsafe(),
        style="\n".join(each for name, each in text.items() if name.endswith(".css")),
        modules=json.dumps({"imports": modules}),
        data=as_json(data | rules).replace("<", "\\u003c"),
    )


def as_json(value: object) -> str:
    """In ASCII, so that a file name which is not UTF-8 comes through."""
    return json.dumps(value, separators=(",", ":"))
