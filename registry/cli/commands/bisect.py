from typing import Any

import click

from registry.cli import checking, model_options, options


@click.command("bisect")
@click.argument("model", type=click.Path())
@model_options.model_options
@click.option(
    "--output", type=click.Path(), metavar="DIR", help="The reproducer's folder (reproducer-MODEL)."
)
@click.option(
    "--budget",
    type=checking.Number(0, min_open=True),
    default=600,
    metavar="SECONDS",
    help="When to stop and report what is known (600).",
)
@checking.settings_options
@options.output_format()
def command(
    model: str, output: str | None, budget: float, output_format: str, **values: Any
) -> None:
    """Find the release, optimiser and nodes that broke a model.

    Writes a folder with a small model that fails the same way, a script and a bug report.
    """
    from registry.checks.bisect.search import bisect
    from registry.reports.models_text import bisection_report

    check = model_options.take_check(values, model)
    with checking.settings_from(values) as settings:
        found = bisect(check, output=output, budget=budget, settings=settings)
    fields = {name: value for name, value in vars(found).items() if name != "results"}
    fields["boundaries"] = [
        {
            "before": boundary.before.version,
            "after": boundary.after.version,
            "from": boundary.before.verdict,
            "to": boundary.after.verdict,
        }
        for boundary in found.boundaries
    ]
    checking.print_results(found.results, output_format, lambda: bisection_report(found), **fields)
    raise SystemExit(found.exit_code)
