import click

from registry.cli import checking, completing, options


@click.command("cache")
@click.argument("action", type=click.Choice(["list", "size", "prune", "forget"]), default="list")
@click.argument("targets", metavar="[TARGET]...", nargs=-1, shell_complete=completing.targets)
@click.option(
    "--older-than",
    type=checking.Number(0),
    default=0,
    metavar="DAYS",
    help="Only environments unused for this long.",
)
@options.output_format()
def command(action: str, targets: tuple[str, ...], older_than: float, output_format: str) -> None:
    """Size, list and prune environments, or forget a wrong value.

    With no TARGET and no age, prune empties the whole cache. Stored results stay. A wrong value
    stays a failure even if a later run passes, until you forget it for its TARGET.
    """
    if action == "forget":
        _forget(targets, output_format)
        return
    from registry.cli.output import console, print_json, show
    from registry.environments.cache import cached_environments, prune_cache
    from registry.environments.environment import environments_folder
    from registry.reports.overview import cache_table
    from registry.reports.text import size_text
    from registry.support.wording import counted

    with console() as observer:
        if action == "prune":
            entries = prune_cache(targets, older_than=older_than, observer=observer)
        else:
            entries = cached_environments(targets, older_than=older_than)
    size, folder = sum(entry.size for entry in entries), environments_folder()
    if output_format == "json":
        print_json({"folder": folder, "size": size, "environments": list(map(vars, entries))})
        return
    if entries and action != "size":
        show(cache_table(entries))
    count = f"{counted(len(entries), 'environment')}, {size_text(size)}"
    show(f"Removed {count}" if action == "prune" else f"{count}, in {folder}")


def _forget(targets: tuple[str, ...], output_format: str) -> None:
    from registry.checks.history import forget_wrong_values
    from registry.cli.output import console
    from registry.reports.results_text import forgotten_report

    with console() as observer:
        forgotten = forget_wrong_values(targets, observer)
    checking.print_results(forgotten, output_format, lambda: forgotten_report(forgotten))
