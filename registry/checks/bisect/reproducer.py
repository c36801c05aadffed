"""Write the folder that goes with a bug report, and try its script."""

import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from registry.checks.bisect.failure import Failure
from registry.checks.bisect.nodes import Example
from registry.checks.bisect.outcome import Bisection
from registry.environments.process import clean_variables
from registry.errors import InputError
from registry.execution.releases import Release
from registry.execution.sample import Tolerance
from registry.formats.known import format_of
from registry.project.model_check import format_suffix
from registry.results.result import spans
from registry.support import processes
from registry.support.files import read_text, replacing, write_atomically
from registry.support.wording import abridged, shell_line
from registry.worker.compare import tolerances
from registry.worker.model import has_narrow_types

SCRIPT = "reproduce.py"
REPORT = "REPORT.md"
_OWN_REPORT = re.compile(r"^With `model\.\w+`, `inputs\.npz`", re.MULTILINE)
_ANY = 1e300
_MOST_NODES_SHOWN = 60
_MOST_OPERATORS_IN_TITLE = 5
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def default_folder(model: Path) -> Path:
    """Name a folder for the model's path below the working folder, so that no two share one."""
    path = Path(os.path.relpath(model)) if model.absolute().is_relative_to(Path.cwd()) else model
    folders = () if path.is_absolute() else [part for part in path.parent.parts if part != ".."]
    return Path("-".join(["reproducer", *folders, path.stem])[-200:])


def check_folder(folder: Path) -> None:
    """Refuse to write over anything but an earlier reproducer."""
    is_used = folder.is_file() or (folder.exists() and any(folder.iterdir()))
    if is_used and not _is_reproducer(folder):
        raise InputError(
            "exists, and is not a reproducer", file=folder, hint="Choose another --output."
        )


def _is_reproducer(folder: Path) -> bool:
    """Return True if its REPORT.md is from our template, and not somebody's own."""
    with suppress(InputError):
        return bool(_OWN_REPORT.search(read_text(folder / REPORT)))
    return False


def write_reproducer(
    folder: Path, failure: Failure, example: Example, found: Bisection, timeout: float
) -> None:
    model = "model" + format_suffix(example.model.path)
    _write_model(example, folder / model)
    _write_arrays(folder / "inputs.npz", example.sample.inputs)
    _write_arrays(folder / "expected.npz", example.sample.expected)
    if script := _script(failure, example, model):
        write_atomically(folder / SCRIPT, script)
        found.notes.append(_try_script(folder, failure, timeout))
    else:
        (folder / SCRIPT).unlink(missing_ok=True)
    report = _report(failure, example, found, model, has_script=bool(script))
    write_atomically(folder / REPORT, report)
    found.reproducer = folder


def _report(
    failure: Failure, example: Example, found: Bisection, model: str, *, has_script: bool
) -> str:
    plugin, result = failure.release.plugin, failure.result
    if has_script:
        pin = f"{plugin.distribution}=={result.version}"
        commands = [
            ["pip", "install", pin, *plugin.companions_of(result.version)],
            ["python", SCRIPT],
        ]
    else:
        arrays = ["--inputs", "inputs.npz", "--expected", "expected.npz"]
        target = f"{result.backend}=={result.version}"
        commands = [["registry", "check-model", model, *arrays, "--backend", target]]
        for name, value in plugin.to_repeat(failure.release.options, {}).items():
            commands[0] += ["--option", f"{name}={value}"]
    nodes = example.piece.describe() if example.piece else []
    lines = [line for _, _, line in nodes]
    operators = [operator for _, operator, _ in nodes if operator.isidentifier()]
    return _TEMPLATES.get_template("report.md.jinja").render(
        distribution=plugin.distribution,
        version=result.version,
        verdict=result.verdict,
        operators=" + ".join(operators) if len(operators) <= _MOST_OPERATORS_IN_TITLE else "",
        message=example.message,
        oracle=example.oracle,
        spans=[f"{span}: {verdict}" for span, verdict in spans(found.results)],
        notes=found.notes,
        workaround=found.workaround,
        nodes=abridged(lines, _MOST_NODES_SHOWN, "\n"),
        model=model,
        has_script=has_script,
        commands="\n".join(map(shell_line, commands)),
        platform=result.platform,
        python=result.python,
        options=", ".join(f"{name}={value}" for name, value in failure.release.options.items()),
    )


def _script(failure: Failure, example: Example, model: str) -> str | None:
    """Return the script's source, or None if the plugin has no script for this model."""
    if has_narrow_types(example.model):
        return None  # A script passes numpy's arrays as they are.
    plugin, sample, suffix = failure.release.plugin, example.sample, format_suffix(model)
    run = plugin.script and plugin.script(plugin.keywords(failure.release.options), suffix)
    if not run:
        return None
    limits = {
        name: _limits(sample.tolerance(name), value) for name, value in sample.expected.items()
    }
    return _TEMPLATES.get_template("reproduce.py.jinja").render(
        model=repr(model),
        distribution=plugin.distribution,
        environment=repr(dict(plugin.environment)),
        tolerances=repr(limits),
        run=run,
    )


def _limits(tolerance: Tolerance, expected: Any) -> tuple[float, float, float]:
    """Put a tolerance as the script has it: ``rtol``, ``atol`` and the distance of the whole."""
    if tolerance.is_skipped:
        return 0, _ANY, _ANY
    noise = tolerance.noise
    if noise is not None and tolerance.rtol is None and tolerance.atol is None:
        largest = np.max(noise.bound, initial=0)
        return 0, min(float(largest), _ANY), min(noise.distance, _ANY)
    if expected.dtype.kind not in "fc":
        return 0, 0, _ANY
    return *tolerances(expected.dtype, tolerance.rtol, tolerance.atol), _ANY


def _try_script(folder: Path, failure: Failure, timeout: float) -> str:
    """Run the script on the failing release and on the good one, and say what it did."""
    releases = [failure.release, failure.good.release] if failure.good else [failure.release]
    outcomes = []
    for release in releases:
        outcome = "passes" if _script_passes(folder, release, timeout) else "fails"
        outcomes.append(f"{outcome} on {release.version}")
    return f"{SCRIPT} {' and '.join(outcomes)}"


def _script_passes(folder: Path, release: Release, timeout: float) -> bool:
    assert release.environment is not None
    command = [str(release.environment.python), str((folder / SCRIPT).absolute())]
    with suppress(subprocess.TimeoutExpired):
        done = processes.run(command, env=clean_variables(release.plugin), timeout=timeout)
        return done.returncode == 0
    return False


def _write_model(example: Example, path: Path) -> None:
    model = example.model
    copies = format_of(model.path).read(model.path).side_files_for(path) if model.side_files else {}
    if copies and example.piece and (content := example.piece.standalone(model)):
        write_atomically(path, content)
        return
    for target, source in {**copies, path: model.path}.items():
        with source.open("rb") as original, replacing(target) as copy:
            shutil.copyfileobj(original, copy)


def _write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    # numpy.savez would take an array called "file" for its own argument.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                plain = array.astype(str) if array.dtype == object else array
                np.lib.format.write_array(member, plain, allow_pickle=False)
