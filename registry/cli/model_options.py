"""The options that say how a model is checked."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from registry.cli import completing
from registry.cli.checking import Number, key_values

if TYPE_CHECKING:
    from registry.project.model_check import ModelCheck

_F = TypeVar("_F", bound=Callable[..., Any])


def _shapes(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, int | list[int]]:
    shapes: dict[str, int | list[int]] = {}
    for name, text in key_values(context, option, pairs).items():
        words = re.split(r"\s*[xX,]\s*", text.strip(" []()"))
        if not all(word.isdecimal() and len(word) < 19 for word in words):
            raise click.BadParameter(f"{text!r} is not a size such as 8, or a shape such as 1x3x8")
        sizes = [int(word) for word in words]
        shapes[name] = sizes if len(sizes) > 1 else sizes[0]
    return shapes


def _files(name: str, description: str) -> Callable[[_F], _F]:
    return click.option(name, multiple=True, type=click.Path(), metavar="PATH", help=description)


def _once(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str | None:
    if len(values) > 1:
        raise click.BadParameter("give it once; in registry.toml, each model has its own")
    return values[0] if values else None


def _single(name: str, **details: Any) -> Callable[[_F], _F]:
    """Make an option that may be given only once. click would silently keep the last."""
    return click.option(name, multiple=True, callback=_once, **details)


prefab = _single(
    "--prefab",
    type=click.Path(),
    metavar="PATH",
    help="Compare a policy with the agents in this prefab, scene or folder.",
)
backends = click.option(
    "--backend",
    "backends",
    multiple=True,
    metavar="TARGET",
    shell_complete=completing.targets,
    help="Releases to run on, such as 'onnx>=1.18'.",
)
_OPTIONS = [
    backends,
    _files("--inputs", "An .npz, .npy or .json file, or a test_data_set_N folder."),
    _files("--expected", "The right outputs for each --inputs."),
    _single(
        "--baseline",
        metavar="TARGET",
        shell_complete=completing.targets,
        help="Say how far the others move from this release.",
    ),
    _single(
        "--demo", type=click.Path(), metavar="FILE", help="Replay this recording through a policy."
    ),
    prefab,
    click.option("--rtol", type=Number(0), metavar="X", help="Your own relative tolerance."),
    click.option("--atol", type=Number(0), metavar="X", help="Your own absolute tolerance."),
    click.option(
        "--shape",
        multiple=True,
        metavar="NAME=SIZE",
        callback=_shapes,
        help="Fix a dimension (batch=1) or an input's shape (x=1x3x8x8).",
    ),
    click.option(
        "--samples", type=click.IntRange(1), metavar="N", help="How many to generate (4)."
    ),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="For generated values (0)."),
    click.option("--deterministic", is_flag=True, help="Only outputs without randomness are used."),
]
pin = click.option("--pin", is_flag=True, help="Write the safe releases to constraints.txt.")


def limits(command: _F) -> _F:
    for name, text in {"memory": "peak memory", "slowdown": "time of a run"}.items():
        description = f"Fail a release whose {text} is over X times the baseline's."
        option = click.option(f"--max-{name}", type=Number(1), metavar="X", help=description)
        command = option(command)
    return command


def model_options(command: _F) -> _F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_check(values: dict[str, Any], path: str = "") -> "ModelCheck":
    """Remove those options' values from ``values``, and return the check that they describe."""
    from dataclasses import fields

    from registry.project.model_check import ModelCheck

    # --option is for every model and suite, and so belongs to the settings.
    names = {field.name for field in fields(ModelCheck) if field.name in values} - {"options"}
    return ModelCheck(path, **{name: values.pop(name) for name in names})
