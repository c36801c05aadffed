from typing import Any

import click

from registry.cli import checking, model_options, options


@click.command("check-model")
@click.argument("models", metavar="[MODEL]...", nargs=-1, type=click.Path())
@model_options.model_options
@model_options.limits
@model_options.pin
@checking.settings_options
@options.output_format("junit")
def command(models: tuple[str, ...], pin: bool, output_format: str, **values: Any) -> None:
    """Run your models on each release, and name the safe ones.

    Models, backends and options that are not given come from registry.toml. Outputs are compared
    with --expected, or else with an independent reference, within the model's own rounding noise.
    """
    from registry.checks.check_model import check_model
    from registry.reports.models_text import check_report

    given = model_options.take_check(values)
    with checking.settings_from(values) as settings:
        report = check_model(models, options=given, pin=pin, settings=settings)
    checking.print_report(report, output_format, check_report)
    raise SystemExit(report.exit_code)
