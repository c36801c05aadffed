from pathlib import Path
from typing import Any

import click

from registry.cli import completing, options


@click.command("serve")
@click.argument("directory", metavar="[DIR]", default=".", type=click.Path())
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Where to listen (default 8740); 0 takes any free port.",
)
@click.option(
    "--packages", type=click.Path(), metavar="DIR", help="Candidate wheels and Unity .tgz packages."
)
@click.option(
    "--pass-through",
    multiple=True,
    metavar="BACKEND",
    shell_complete=completing.targets,
    help="Offer a backend that the manifest does not name, unchecked.",
)
@click.option(
    "--token",
    envvar="REGISTRY_TOKEN",
    show_envvar=True,
    help="What clients must send. Other users can read a command line, so prefer the variable.",
)
@click.option(
    "--token-file", type=click.Path(), metavar="FILE", help="Read the token from this file instead."
)
@click.option(
    "--trust-proxy",
    multiple=True,
    metavar="ADDRESS",
    help="Believe X-Forwarded-Proto from this IP address or network, in place of loopback.",
)
@options.offline
@options.mirrors
def command(token: str | None, token_file: str | None, **values: Any) -> None:
    """Run an index that offers only verified releases."""
    from registry.cli.output import console
    from registry.server.running import open_server
    from registry.support.files import read_text

    if token_file is not None:
        token = read_text(Path(token_file))
    given = {name: value for name, value in values.items() if value is not None}
    with console() as observer:
        server = open_server(**given, token=token and token.strip(), observer=observer)
    click.echo(f"Serving at {server.url}/\nIndex for pip and uv: {server.url}/verified/simple/")
    server.run()
