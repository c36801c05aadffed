from typing import Any

import click

from registry.cli import checking, model_options


@click.command("init")
@click.argument("models", metavar="[MODEL]...", nargs=-1, type=click.Path())
@model_options.model_options
@checking.pick
def command(models: tuple[str, ...], **values: Any) -> None:
    """Write a starter registry.toml.

    It takes the options of check-model, so a command that worked once can be kept.
    """
    from registry.checks.starter import init
    from registry.cli.output import show

    backends, pick = values.pop("backends"), values.pop("pick")
    path = init(models, backends=backends, options=model_options.take_check(values), pick=pick)
    show(f"Wrote {path}. Next: `registry resolve`, then `registry check`.")
