from typing import Literal

import click

from registry.cli import completing, options


@click.command("export")
@click.argument("target", shell_complete=completing.targets)
@click.option(
    "--as",
    "form",
    type=click.Choice(["requirements", "pylock"], case_sensitive=False),
    default="requirements",
    help="The format; pylock asks the index for addresses.",
)
@options.offline
@options.mirrors
def command(
    target: str, form: Literal["requirements", "pylock"], offline: bool, mirrors: dict[str, str]
) -> None:
    """Print one locked environment for pip or uv.

    TARGET names one release, such as onnx==1.18.1.
    """
    from registry.cli.output import console
    from registry.packages.python.export import export

    with console() as observer:
        text = export(target, form, offline=offline, mirrors=mirrors, observer=observer)
    click.echo(text, nl=False)
