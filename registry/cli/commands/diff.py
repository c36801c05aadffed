import click

from registry.cli import options


@click.command("diff")
@click.argument("old", required=False, type=click.Path())
@click.argument("new", required=False, type=click.Path())
@options.output_format()
def command(old: str | None, new: str | None, output_format: str) -> None:
    """Show what changed in a lock, by default since git's HEAD.

    OLD and NEW are each a lock, a project's folder or a git revision. A revision alone is compared
    with this project as it is now, and a path alone with what HEAD has there.
    """
    from dataclasses import asdict

    from registry.cli.output import print_json, show
    from registry.packages.diffing import diff
    from registry.reports.locks import diff_text

    groups = diff(old, new)
    if output_format == "json":
        print_json({"groups": [asdict(group) for group in groups]})
    else:
        show(diff_text(groups))
