import click


@click.command("init")
@click.argument("models", metavar="[MODEL]...", nargs=-1, type=click.Path())
@click.option("--backend", "backends", multiple=True, metavar="TARGET", help="A backend to check.")
def command(models: tuple[str, ...], backends: tuple[str, ...]) -> None:
    """Write a starter registry.toml."""
    from registry.packages.python.starter import init

    path = init(models, backends=backends)
    click.echo(f"Wrote {path}. Next: `registry resolve`, then `registry check`.")
