from typing import Any

import click

from registry.cli import checking, model_options


@click.command("init")
@click.argument("models", metavar="[MODEL]...", nargs=-1, type=click.Path())
@model_options.model_options
@model_options.limits
@checking.pick
def command(models: tuple[str, ...], **values: Any) -> None:
    """Write a starter registry.toml, or add what is new to it.

    It starts from the release that the project pins, and takes up MODEL.inputs.npz and
    MODEL.expected.npz. In a Unity project it finds the policies, their agents and their demos.
    """
    from registry.checks.init import init
    from registry.cli.output import console, show
    from registry.project.project import find_project

    backends, pick = values.pop("backends"), values.pop("pick")
    given = model_options.take_check(values)
    before = find_project(".").manifest
    with console() as observer:
        path = init(models, backends=backends, options=given, pick=pick, observer=observer)
    project = find_project(".")
    if project.manifest == before:
        show(f"{path} lists all that was found.")
        return
    first = "`registry resolve`, then " if project.requests else ""
    show(f"Wrote {path}. Next: {first}`registry check`.")
