from speciesid.errors import some
from speciesid.progress import printable, say


def tasks() -> None:
    """List the tasks that --task accepts."""
    from speciesid.extend.registry import registry

    for name, task in sorted(registry().tasks.items.items()):
        untrained = " (no model: train one with finetune)" if task.model is None else ""
        print(printable(f"{name}{untrained}\n  {task.description}".rstrip()))
    if broken := [plugin.name for plugin in registry().plugins if plugin.problems]:
        say(f"Run `speciesid plugins` to see what is wrong with: {some(broken)}.")
