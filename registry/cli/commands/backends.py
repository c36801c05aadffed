import click

from registry.cli import options


@click.command("backends")
@options.output_format()
def command(output_format: str) -> None:
    """List the backends and suites that plugins provide.

    It shows each backend's options and locked releases. A plugin is any installed package with
    an entry point in the group registry.plugins.
    """
    from dataclasses import asdict

    from registry.checks.backends import backends
    from registry.cli.output import console, print_json, show
    from registry.hooks.loading import installed
    from registry.reports.overview import overview_report

    with console():
        overviews, plugins = backends(), installed()
    if output_format == "text":
        show(overview_report(overviews, plugins.suites.values()))
        return
    suites = [
        {"name": suite.name, "summary": suite.summary, "default": suite.default}
        for suite in plugins.suites.values()
    ]
    listed = [asdict(overview) for overview in overviews]
    print_json({"backends": listed, "suites": suites, "failed_plugins": plugins.failures})
