"""The text files of a plugin that supplies one model as a task."""

import json
from pathlib import Path
from string import Template

from speciesid import __version__
from speciesid.errors import markdown_text
from speciesid.plugin.hooks import API_VERSION

_TEMPLATES = Path(__file__).with_name("templates")


def package_name(task: str) -> str:
    return f"speciesid_{task.lower().replace('-', '_')}"


def package_files(
    name: str, description: str, hub_reference: str | None, needs: list[str]
) -> dict[str, str]:
    """Text by path. Without `hub_reference`, the model is expected in the package's `model`."""
    package = package_name(name)
    description = "".join(filter(str.isprintable, " ".join(description.split())))
    card = f"The model's [card]({package}/model/README.md) states its data, terms and limits."
    values = {
        "name": name,
        "package": package,
        "distribution": package.replace("_", "-"),
        "api": API_VERSION,
        "version": __version__,
        "description": markdown_text(description),
        # Printable text is quoted alike in JSON, TOML and Python.
        "description_literal": json.dumps(description, ensure_ascii=False),
        "model": json.dumps(hub_reference) if hub_reference else 'Path(__file__).parent / "model"',
        "needs": "".join(f" It also needs the plugin {markdown_text(each)}." for each in needs),
        "card": f"The model is downloaded from `{hub_reference}`." if hub_reference else card,
    }
    templates = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"{package}/__init__.py": "module",
        "tests/test_plugin.py": "test",
    }
    files = {
        path: Template((_TEMPLATES / f"{stem}.txt").read_text("utf-8")).substitute(values)
        for path, stem in templates.items()
    }
    if hub_reference:
        module = f"{package}/__init__.py"
        files[module] = files[module].removeprefix("from pathlib import Path\n\n")
    return files
