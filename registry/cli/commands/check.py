from typing import Any

import click

from registry.cli import checking, model_options, options


@click.command("check")
@model_options.backends
@model_options.pin
@checking.settings_options
@options.output_format("junit")
def command(backends: tuple[str, ...], pin: bool, output_format: str, **values: Any) -> None:
    """Check the manifest's lock, suites, models and apps.

    Any release that fails makes it exit with 1. To gate CI on just the releases that you have
    pinned, use `registry check -c constraints.txt`.
    """
    from registry.checks.check import check
    from registry.reports.models_text import check_report

    with checking.settings_from(values) as settings:
        report = check(backends=backends, pin=pin, settings=settings)
    checking.print_report(report, output_format, check_report)
    raise SystemExit(report.exit_code)
