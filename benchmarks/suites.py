"""All default suites on built environments, against one model in a bare Python there."""

import sys

import registry
from benchmarks.timing import fastest, holds, installed, run
from registry.environments.environment import python_in
from registry.formats.known import probe_for
from registry.hooks.loading import installed as plugins

ONE_MODEL = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
session.run(None, {"x": numpy.ones((1, 2), "float32")})
"""

with installed() as python:
    check = [python.with_name("registry"), "check-backend", "--fresh"]
    run(*check, "onnx")
    model = probe_for(plugins().backend("onnx"))[0].path
    built = {each.version: python_in(each.path) for each in registry.cached_environments()}
    commands = {"all": [*check, "onnx"], "one job": [*check, "onnx", "--jobs", "1"]}
    for version, interpreter in built.items():
        commands[f"bare {version}"] = [interpreter, "-c", ONE_MODEL, model]
        commands[version] = [*check, f"onnx=={version}"]
    seconds = fastest(commands, rounds=7)

bare = sum(seconds[f"bare {version}"] for version in built)
verdicts = [
    holds(f"{len(built)} releases / their bare runs", seconds["all"], bare, most=4),
    holds("the same with one worker", seconds["one job"], bare, most=4),
]
# No target: this is mostly the host's own start, which a run of several releases pays once.
alone = sum(seconds[version] for version in built)
print(f"{'a command for each release':44} {alone:7.3f} / {bare:7.3f} = {alone / bare:5.2f}")
sys.exit(not all(verdicts))
