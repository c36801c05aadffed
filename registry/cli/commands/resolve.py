from pathlib import Path

import click

from registry.cli import options


@click.command("resolve")
@click.argument("directory", default=".", type=click.Path(path_type=Path))
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the lock is out of date.")
@click.option("--upgrade", is_flag=True, help="Choose again, as if there were no lock.")
@options.offline
@options.mirrors
@options.output_format()
def command(
    directory: Path,
    check: bool,
    upgrade: bool,
    offline: bool,
    mirrors: dict[str, str],
    output_format: str,
) -> None:
    """Resolve a manifest to its lock.

    Finds registry.toml, manifests/registry.toml or a Unity project's Packages/manifest.json in
    DIRECTORY.
    """
    from registry.cli.output import console, print_json, show
    from registry.packages.resolving import resolve
    from registry.reports.text import one_line

    with console() as observer:
        resolutions = resolve(
            directory,
            check=check,
            upgrade=upgrade,
            offline=offline,
            mirrors=mirrors,
            observer=observer,
        )
    if output_format == "json":
        locks = [
            {"path": resolution.lock, "changes": resolution.changes} for resolution in resolutions
        ]
        print_json({"locks": locks})
    else:
        for resolution in resolutions:
            if resolution.changes:
                state = "is out of date:" if check else "was written:"
            else:
                state = "is up to date" if resolution.lock.exists() else "is not needed"
            show(one_line(f"{resolution.lock} {state}"))
            for change in resolution.changes:
                show(one_line(f"  {change}"))
    if check and any(resolution.changes for resolution in resolutions):
        raise SystemExit(1)
