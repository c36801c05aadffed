from pathlib import Path

import click

from registry.cli import options


@click.command("why")
@click.argument("name")
@click.argument("directory", default=".", type=click.Path(path_type=Path))
@options.output_format()
def command(name: str, directory: Path, output_format: str) -> None:
    """Show who asks for a package.

    Reads the registry.lock or Unity lock of the project that DIRECTORY is in. The end of a name
    will do for NAME, such as `burst` for com.unity.burst.
    """
    from dataclasses import asdict

    from registry.cli.output import print_json, show
    from registry.packages.explaining import why
    from registry.reports.locks import why_text

    explanations = why(name, directory)
    if output_format == "json":
        print_json({"packages": [asdict(explanation) for explanation in explanations]})
    else:
        show(why_text(explanations))
