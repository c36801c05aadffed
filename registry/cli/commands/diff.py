from pathlib import Path

import click

from registry.cli import options


@click.command("diff")
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@options.output_format()
def command(old: Path, new: Path, output_format: str) -> None:
    """Show what changed between two locks.

    OLD and NEW are locks of one kind, under any name, or project folders.
    """
    from dataclasses import asdict

    from registry.cli.output import print_json
    from registry.packages.diffing import diff
    from registry.reports.locks import diff_text

    groups = diff(old, new)
    if output_format == "json":
        print_json({"groups": [asdict(group) for group in groups]})
    else:
        click.echo(diff_text(groups))
