"""The public surface, a promise a line. ``python -m tests.compatibility.surface`` prints it."""

import dataclasses
import inspect
import sys
from importlib import import_module
from unittest.mock import Mock

import click

from registry._public import PUBLIC
from registry.cli.main import cli
from registry.hooks.specs import PublicHooks
from registry.server.app import application

ONLY_RETURNED = {
    "Recording",
    "Bisection",
    "Boundary",
    "Decisions",
    "Finding",
    "Policy",
    "Report",
    "Result",
    "Server",
}


def surface():
    for namespace in sorted(PUBLIC):
        module = import_module(namespace)
        for name in module.__all__:
            yield from _described(f"{namespace}.{name}", getattr(module, name))
    for name, hook in inspect.getmembers(PublicHooks, inspect.isfunction):
        yield from _described(f"hook {name}", hook)
    context = click.Context(cli)
    for name in cli.list_commands(context):
        yield from _command(name, cli.get_command(context, name))
    yield from sorted(f"GET {route.path}" for route in application(Mock(), Mock()).routes)


def _described(name, value):
    if inspect.isfunction(inspect.unwrap(value)):
        yield from _parameters(name, value)
    elif not inspect.isclass(value):
        yield name
    else:
        bases = [x for x in value.__mro__ if x.__module__.startswith("registry")]
        yield f"{name} is a {value.__base__.__name__}" if issubclass(value, Exception) else name
        if issubclass(value, Exception) and "__init__" not in vars(value):
            return
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        if value.__name__ in ONLY_RETURNED:
            yield from (f"{name}.{field.name}" for field in fields)
        elif inspect.isfunction(value.__init__):
            yield from _parameters(name, value.__init__)
        # Of what a plugin describes itself with, only the fields are public.
        bases = [] if name.startswith("registry.hooks.") else bases
        members = {member for base in bases for member in vars(base)} - {x.name for x in fields}
        for member in sorted(x for x in members if not x.startswith("_")):
            found = getattr(value, member)
            yield from _described(f"{name}.{member}", getattr(found, "__func__", found))


def _parameters(name, function):
    """One a line, so that a new optional parameter only adds a line."""
    yield f"{name}()"
    named = [
        x for x in inspect.signature(function).parameters.values() if x.name not in ("self", "cls")
    ]
    for position, each in enumerate(named):
        place = "" if each.kind is each.KEYWORD_ONLY else f"{position}: "
        is_plain = isinstance(each.default, (int, float, str, tuple, type(None)))
        default = "" if each.default is each.empty else f"={each.default!r}" if is_plain else "=..."
        yield f"{name}({place}{each.name}{default})"


def _command(name, command):
    yield f"$ registry {name}"
    for parameter in command.params:
        is_option = isinstance(parameter, click.Option)
        for word in parameter.opts if is_option else [parameter.name.upper()]:
            for choice in getattr(parameter.type, "choices", [""]):
                yield f"$ registry {name} {word} {choice}".rstrip()


if __name__ == "__main__":
    sys.stdout.writelines(f"{line}\n" for line in surface())
