from typing import Any

import click

from registry.cli import checking, completing, options


@click.command("check-backend")
@click.argument(
    "targets", metavar="TARGET...", nargs=-1, required=True, shell_complete=completing.targets
)
@click.option(
    "--suite",
    "suites",
    multiple=True,
    metavar="NAME",
    shell_complete=completing.suites,
    help="Run only this suite, or case (writers/rank-2), or pattern of cases.",
)
@checking.settings_options
@options.output_format("junit")
def command(
    targets: tuple[str, ...], suites: tuple[str, ...], output_format: str, **values: Any
) -> None:
    """Run the conformance suites on each release.

    A TARGET is a backend with an optional specifier. A bare name means its locked releases; with
    a specifier, such as 'onnx>=1.18', it means every matching release on the index.
    """
    from registry.checks.check_backend import check_backend
    from registry.reports.results_text import suites_report
    from registry.results.result import exit_code

    with checking.settings_from(values) as settings:
        results = check_backend(targets, suites=suites, settings=settings)
    checking.print_results(results, output_format, lambda: suites_report(results))
    raise SystemExit(exit_code(results))
