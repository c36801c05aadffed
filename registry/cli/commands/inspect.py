import click

from registry.cli import model_options, options


@click.command("inspect")
@click.argument("file", type=click.Path())
@click.option(
    "--npz", metavar="OUT", type=click.Path(), help="Export a demo's arrays to this file."
)
@model_options.prefab
@options.output_format()
def command(file: str, npz: str | None, prefab: str | None, output_format: str) -> None:
    """Describe a model or a .demo file."""
    from registry.checks.inspect import inspect
    from registry.cli.output import console, print_json, show

    with console() as observer:
        summary = inspect(file, npz=npz, prefab=prefab, observer=observer)
    if output_format == "json":
        print_json(summary)
    elif summary["kind"] == "demo":
        from registry.reports.demo_text import demo_report

        show(demo_report(summary))
    else:
        from registry.reports.model_summary import model_summary_text

        show(model_summary_text(summary))
    if any(finding["severity"] == "error" for finding in summary.get("findings", ())):
        raise SystemExit(1)
