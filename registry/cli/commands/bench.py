from typing import Any

import click

from registry.cli import checking, model_options, options


@click.command("bench")
@click.argument("models", metavar="[MODEL]...", nargs=-1, type=click.Path())
@model_options.model_options
@model_options.limits
@checking.settings_options
@options.output_format("junit")
def command(models: tuple[str, ...], output_format: str, **values: Any) -> None:
    """Compare each release's speed and memory with a baseline's.

    The baseline is --baseline, or else the release that the project pins, or else the oldest. Both
    limits are 1.25 by default. A release must first give the right outputs, as for check-model.
    """
    from registry.checks.bench import bench
    from registry.reports.costs_text import bench_report

    given = model_options.take_check(values)
    with checking.settings_from(values) as settings:
        report = bench(models, options=given, settings=settings)
    checking.print_report(report, output_format, bench_report)
    raise SystemExit(report.exit_code)
