"""What the Tab key offers for values that come from plugins and locks."""

from contextlib import suppress

import click

from registry.errors import RegistryError


def targets(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from registry.hooks.loading import installed

    names = sorted(installed().backends | installed().static_backends)
    return [name for name in names if name.startswith(typed)]


def suites(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from registry.hooks.loading import installed

    names = list(installed().suites)
    if "/" in typed:
        from registry.suites.catalogue import select_cases

        with suppress(RegistryError):
            names = [case.name for case in select_cases([typed.partition("/")[0]])]
    return [name for name in names if name.startswith(typed)]


def backend_options(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from registry.hooks.loading import installed

    names: set[str] = set()
    for plugin in installed().backends.values():
        names.update(plugin.options)
    return [f"{name}=" for name in sorted(names) if name.startswith(typed)]
