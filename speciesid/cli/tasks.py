import click

from speciesid.errors import some
from speciesid.progress import printable, say


@click.command()
def tasks() -> None:
    """List the tasks that --task accepts."""
    from speciesid.extend.registry import registry
    from speciesid.store.installed import installed_tasks

    about = {
        name: task.description + ("" if task.model or task.archive else " No model: train one.")
        for name, task in registry().tasks.items.items()
    }
    about |= {name: f"Your model, installed in {at}" for name, at in installed_tasks().items()}
    for name, text in sorted(about.items()):
        print(printable(f"{name}\n  {text.strip()}".rstrip()))
    if broken := [plugin.name for plugin in registry().plugins if plugin.problems]:
        say(f"Run `speciesid plugins` to see what is wrong with: {some(broken)}.")
