from typing import Any

import click

from registry.cli import checking, model_options, options


@click.command("check")
@model_options.pin
@checking.settings_options
@options.output_format("junit")
def command(pin: bool, output_format: str, **values: Any) -> None:
    """Check all that the manifest asks for: lock, suites and models."""
    from registry.checks.everything import check

    with checking.settings_from(values) as settings:
        report = check(pin=pin, settings=settings)
    checking.print_report(report, output_format)
    raise SystemExit(report.exit_code)
