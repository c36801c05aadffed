"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_F = TypeVar("_F", bound=Callable[..., Any])


def output_format(*others: str) -> Callable[[_F], _F]:
    """Make the option ``--format``, with the choices text, json and ``others``."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", "json", *others], case_sensitive=False),
        default="text",
        help="What to print on stdout.",
    )


def _parse_mirrors(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    from registry.support.urls import parse_mirrors

    return parse_mirrors(pairs)


offline = click.option("--offline", is_flag=True, help="Use only what is cached.")
mirrors = click.option(
    "--mirror",
    "mirrors",
    multiple=True,
    metavar="FROM=TO",
    envvar="REGISTRY_MIRROR",
    show_envvar=True,
    callback=_parse_mirrors,
    help="Fetch from TO in place of FROM, which may be *.",
)
