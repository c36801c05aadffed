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
import onnx

from registry.checks.bisect.failure import Failure
from registry.checks.bisect.nodes import Example
from registry.checks.bisect.outcome import Bisection
from registry.checks.candidates import Candidate
from registry.checks.models.inputs import Sample
from registry.environments.worker import clean_variables
from registry.errors import InputError
from registry.models.reading import all_tensors, read_proto
from registry.results.result import spans
from registry.runtime.compare import tolerances
from registry.support import processes
from registry.support.files import read_text, replacing, write_atomically
from registry.support.wording import abridged, shell_line

SCRIPT = "reproduce.py"
REPORT = "REPORT.md"
_OWN_REPORT = re.compile(r"^With `model\.\w+`, `inputs\.npz`", re.MULTILINE)
_MOST_NODES_SHOWN = 60
_MOST_OPERATORS_IN_TITLE = 5
_LARGEST_INLINED = 2**30
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def default_folder(model: Path) -> Path:
    """Named for all of the model's path below the working folder, so that no two share one."""
    path = Path(os.path.relpath(model)) if model.absolute().is_relative_to(Path.cwd()) else model
    folders = () if path.is_absolute() else [x for x in path.parent.parts if x != ".."]
    return Path("-".join(["reproducer", *folders, path.stem])[-200:])


def check_folder(folder: Path) -> None:
    """Only an earlier reproducer may be written over."""
    is_used = folder.is_file() or (folder.exists() and any(folder.iterdir()))
    if is_used and not _is_reproducer(folder):
        raise InputError(
            "exists, and is not a reproducer", file=folder, hint="Choose another --output."
        )


def _is_reproducer(folder: Path) -> bool:
    """People have a REPORT.md of their own too, so its text must be our template's."""
    with suppress(InputError):
        return bool(_OWN_REPORT.search(read_text(folder / REPORT)))
    return False


def write_reproducer(
    folder: Path, failure: Failure, example: Example, found: Bisection, timeout: float
) -> None:
    model = "model" + failure.check.format
    _write_model(example, folder / model)
    _write_arrays(folder / "inputs.npz", example.sample.inputs)
    _write_arrays(folder / "expected.npz", example.sample.expected)
    if script := _script(failure, example.sample, model):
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
    plugin, result = failure.bad.candidate.plugin, failure.result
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
    nodes = example.piece.nodes if example.piece else ()
    lines = [f"{', '.join(x.output)} = {x.op_type}({', '.join(x.input)})" for x in nodes]
    operators = [node.op_type for node in nodes if node.op_type.isidentifier()]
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
        options=", ".join(f"{name}={value}" for name, value in result.options.items()),
    )


def _script(failure: Failure, sample: Sample, model: str) -> str | None:
    """None if the plugin has no script for this format."""
    check, candidate = failure.check, failure.bad.candidate
    plugin = candidate.plugin
    if not (run := plugin.script and plugin.script(candidate.options, check.format)):
        return None
    limits = {
        output: tolerances(value.dtype, check.rtol, sample.rounding.get(output, check.atol))
        for output, value in sample.expected.items()
        if value.dtype.kind in "fc"
    }
    return _TEMPLATES.get_template("reproduce.py.jinja").render(
        model=repr(model),
        distribution=plugin.distribution,
        environment=repr(dict(plugin.environment)),
        tolerances=repr(limits),
        run=run,
    )


def _try_script(folder: Path, failure: Failure, timeout: float) -> str:
    """What it does on the failing release and on its good neighbour, as a note."""
    candidates = [each.candidate for each in (failure.bad, failure.good) if each]
    outcomes = [
        f"{'passes' if _script_passes(folder, each, timeout) else 'fails'} on {each.version}"
        for each in candidates
    ]
    return f"{SCRIPT} {' and '.join(outcomes)}"


def _script_passes(folder: Path, candidate: Candidate, timeout: float) -> bool:
    assert candidate.environment is not None
    command = [str(candidate.environment.python), str((folder / SCRIPT).absolute())]
    with suppress(subprocess.TimeoutExpired):
        done = processes.run(command, env=clean_variables(candidate.plugin), timeout=timeout)
        return done.returncode == 0
    return False


def _write_model(example: Example, path: Path) -> None:
    model = example.model
    copies = {path.parent / x.relative_to(model.path.parent): x for x in model.side_files}
    if copies and example.piece:
        proto = read_proto(model.path)
        # Eight bytes a value is the most that weights take.
        if 8 * sum(int(np.prod(x.dims)) for x in all_tensors(proto)) < _LARGEST_INLINED:
            onnx.load_external_data_for_model(proto, str(model.path.parent))
            write_atomically(path, proto.SerializeToString())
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
