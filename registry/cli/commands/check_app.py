from typing import Any

import click

from registry.cli import checking, model_options, options


@click.command("check-app", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@model_options.backends
@click.option(
    "--requirements",
    "-r",
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="Install from this requirements file, pyproject.toml or lock (default: the usual ones).",
)
@click.option("--extra", "extras", multiple=True, metavar="NAME", help="Install this extra.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Install this group.")
@click.option("--app", metavar="NAME", help="Run only this one of the manifest's apps.")
@click.option(
    "--timeout",
    type=checking.Number(0, 86400, min_open=True),
    metavar="SECONDS",
    help="How long one run of the command may take (default 1800).",
)
@checking.pick
@checking.constraints
@options.offline
@options.mirrors
@options.output_format("junit")
def command(words: tuple[str, ...], output_format: str, **values: Any) -> None:
    """Run your project's own tests on each release.

    The project's environment is built once for each release, changing only the backend and what
    that forces, and COMMAND runs there. Your own environment and lock stay as they are. Without a
    COMMAND, the [[apps]] in registry.toml run. Those also count for `check` and its pin:

    \b
    [[apps]]
    command = "pytest -q"
    """
    from registry.checks.check_app import check_app
    from registry.reports.models_text import check_report

    names = "backends", "requirements", "extras", "groups", "app", "timeout"
    given = {name: values.pop(name) for name in names}
    with checking.settings_from(values) as settings:
        report = check_app(words, **given, settings=settings)
    checking.print_report(report, output_format, check_report)
    raise SystemExit(report.exit_code)
