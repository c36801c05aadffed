import click

from registry.cli import options


@click.command("inspect")
@click.argument("file", type=click.Path())
@click.option(
    "--npz", metavar="OUT", type=click.Path(), help="Export a demo's arrays to this file."
)
@options.output_format()
def command(file: str, npz: str | None, output_format: str) -> None:
    """Describe a model or a .demo file."""
    from registry.cli.output import console, print_json
    from registry.models.inspecting import inspect

    with console() as observer:
        summary = inspect(file, npz=npz, observer=observer)
    if output_format == "json":
        print_json(summary)
    elif summary["kind"] == "demo":
        from registry.reports.demo_text import demo_report

        click.echo(demo_report(summary))
    else:
        from registry.reports.model_summary import model_summary_text

        click.echo(model_summary_text(summary))
