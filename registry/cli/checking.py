"""What the checking commands share: the options that make up ``Settings``, and their output."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from registry.cli import completing, options

if TYPE_CHECKING:
    from registry.project.settings import Settings
    from registry.results.report import Report
    from registry.results.result import Result
    from registry.support.findings import Finding

_F = TypeVar("_F", bound=Callable[..., Any])


def key_values(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    # An option's value may hold an equals sign, and so may the name of a model's input.
    split = str.partition if option.name == "options" else str.rpartition
    values = {}
    for pair in pairs:
        name, equals, value = split(pair, "=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
        values[name.strip()] = value
    return values


class Number(click.FloatRange):
    """A range of floats that refuses NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).strip().lstrip("+-").lower() in ("nan", "inf", "infinity"):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return super().convert(value, param, ctx)


pick = click.option(
    "--pick",
    type=click.Choice(["all", "minor", "latest"], case_sensitive=False),
    help="Which of the matching releases: all, each series' last patch, or the newest.",
)
constraints = click.option(
    "--constraints",
    "-c",
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="Check just what this requirements file, pyproject.toml or lock allows.",
)
_SETTINGS = [
    pick,
    constraints,
    click.option(
        "--python",
        type=click.Path(),
        metavar="EXE",
        help="Check what this interpreter has installed.",
    ),
    click.option(
        "--option",
        "-o",
        "options",
        multiple=True,
        metavar="NAME=VALUE",
        callback=key_values,
        shell_complete=completing.backend_options,
        help="Set a backend option; `registry backends` lists them.",
    ),
    click.option(
        "--timeout",
        type=Number(0, 86400, min_open=True),
        metavar="SECONDS",
        help="How long one load, run or case may take (default 120).",
    ),
    click.option(
        "--jobs",
        "-j",
        type=click.IntRange(1),
        metavar="N",
        help="Workers at once (default: cores).",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run the releases on this Dask cluster."),
    click.option("--fresh", is_flag=True, help="Ignore stored results."),
    options.offline,
    options.mirrors,
]


def settings_options(command: _F) -> _F:
    for option in reversed(_SETTINGS):
        command = option(command)
    return command


@contextmanager
def settings_from(values: Mapping[str, Any]) -> Iterator["Settings"]:
    """Yield the settings that those options gave, with progress going to the console."""
    from registry.cli.output import console
    from registry.project.settings import Settings

    with console() as observer:
        given = {name: value for name, value in values.items() if value is not None}
        yield Settings(**given, observer=observer)


def print_results(
    results: Sequence["Result"],
    output_format: str,
    text: Callable[[], str],
    findings: Sequence["Finding"] | None = None,
    **fields: Any,
) -> None:
    """Print results in that format. ``fields`` go into the JSON document beside them."""
    from registry.cli.output import print_json, show
    from registry.results.result import json_entry

    if output_format == "json":
        if findings is not None:
            fields["findings"] = list(map(vars, findings))
        print_json({"results": list(map(json_entry, results)), **fields})
    elif output_format == "junit":
        from registry.reports.junit import junit_report

        click.echo(junit_report(results, findings or ()))
    else:
        show(text())


def print_report(report: "Report", output_format: str, text: Callable[["Report"], str]) -> None:
    fields = {"safe": report.safe, "pinned": report.pinned}
    print_results(report.results, output_format, lambda: text(report), report.findings, **fields)
