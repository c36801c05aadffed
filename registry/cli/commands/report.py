from typing import Any

import click

from registry.cli import checking, options


@click.command("report")
@click.argument("files", metavar="[RESULTS.json]...", nargs=-1, type=click.Path())
@click.option("--import", "store", is_flag=True, help="Record those results for this project.")
@options.offline
@options.mirrors
@options.output_format("markdown", "html", "junit")
def command(files: tuple[str, ...], store: bool, output_format: str, **values: Any) -> None:
    """Show the compatibility matrix.

    With no files, it shows this project's recorded results. With files that other commands wrote
    with --format json, it merges them. The exit code is the one that those results call for.
    """
    from registry.checks.report import report, report_matrix
    from registry.cli.output import say
    from registry.reports.html import html_report
    from registry.reports.markdown import markdown_report
    from registry.reports.matrix_text import matrix_text
    from registry.results.report import Report

    if output_format == "html":
        with checking.settings_from(values) as settings:
            matrix = report_matrix(files, store=store, settings=settings)
        click.echo(html_report(matrix))
        code = Report(matrix.results, findings=matrix.findings).exit_code
        if code:  # The page has gone to a file, so nothing else on the terminal says why.
            cause = "failures" if code == 1 else "results that are stale or missing"
            say("note", f"the page shows {cause}, so the exit code is {code}")
        raise SystemExit(code)
    with checking.settings_from(values) as settings:
        found = report(files, store=store, settings=settings)
    if output_format == "markdown":
        click.echo(markdown_report(found))
    else:
        checking.print_report(found, output_format, matrix_text)
    raise SystemExit(found.exit_code)
