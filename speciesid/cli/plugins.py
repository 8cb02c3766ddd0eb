import click

from speciesid.progress import printable


@click.command()
def plugins() -> None:
    """List the installed plugins, what each supplies, and any problems."""
    from speciesid.extend.registry import registry

    for plugin in registry().plugins:
        lines = [*plugin.provides, *(f"PROBLEM: {problem}" for problem in plugin.problems)]
        title = f"{plugin.name} ({plugin.distribution} {plugin.version})"
        print(printable("\n  ".join([title, *lines])))
