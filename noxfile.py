"""Run `nox --list` to see the sessions."""

import sys
import tomllib
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.download_python = "never"

LOCK = tomllib.loads(Path(__file__).with_name("manifests").joinpath("registry.lock").read_text())
CPU_TORCH = "torch==2.13.0"
# What the QUICK models of tests/helpers/real_models.py need. onnxruntime's quantiser uses onnx-ir.
MODEL_TOOLS = ("huggingface-hub", "onnx-ir", "scikit-learn", "skl2onnx")


def locked_releases(*, cuda: bool) -> list[str]:
    return [
        f"{release['backend']}=={release['version']}"
        for release in LOCK["releases"]
        if cuda == any(package["name"].startswith("nvidia-") for package in release["packages"])
    ]


def run_tests(session: nox.Session, markers: str, extras: str = "test") -> None:
    session.install("-e", f".[{extras}]")
    session.run("pytest", "-n", "auto", "-m", markers, *session.posargs)


def install_torch(session: nox.Session) -> None:
    """With pip, whose settings can lead to a CPU build: Linux's default is 3 GB of CUDA."""
    session.install("pip")
    pip = ("python", "-m", "pip", "install", "--quiet")
    wanted = f"{CPU_TORCH}+cpu" if sys.platform == "linux" else CPU_TORCH
    session.run_install(*pip, "--no-compile", wanted)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and the import rules."""
    session.install("-e", ".", "ruff", "import-linter>=2.18")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """Check the source with strict mypy."""
    session.install("-e", ".[serve,cluster]", "mypy", "types-protobuf", "types-PyYAML")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests that need no network."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session(tags=["releases"])
@nox.parametrize("release", locked_releases(cuda=False))
def conformance(session: nox.Session, release: str) -> None:
    """Run the suites on one release of the bundled lock."""
    session.install("-e", ".")
    session.run("registry", "check-backend", release, *session.posargs)


@nox.session(name="conformance-cuda", default=False)
@nox.parametrize("release", locked_releases(cuda=True))
def conformance_cuda(session: nox.Session, release: str) -> None:
    """Run the suites on a release that is a download of several GB on Linux."""
    conformance(session, release)


@nox.session(default=False)
def torch(session: nox.Session) -> None:
    """Run the suites, and the tests that need torch, on its CPU build."""
    install_torch(session)
    run_tests(session, "torch")
    session.run("registry", "check-backend", "torch", "--python", "python")


@nox.session(default=False)
def releases(session: nox.Session) -> None:
    """Run the tests that install real releases, peers and the built wheel."""
    run_tests(session, "(releases or peers) and not (corpus or torch or servers or models)")


@nox.session(default=False)
def corpus(session: nox.Session) -> None:
    """Run the tests on the public corpus in ../shared/corpus."""
    session.install("huggingface-hub")
    run_tests(session, "corpus and not (torch or servers)")


@nox.session(default=False)
def models(session: nox.Session) -> None:
    """Download or export real models, and run the tests on them."""
    install_torch(session)
    session.install("optimum-onnx", "sentence-transformers", *MODEL_TOOLS)
    run_tests(session, "models")


@nox.session(name="models-quick", default=False)
def models_quick(session: nox.Session) -> None:
    """Run the tests on the few real models that are quick and need no torch."""
    session.install(*MODEL_TOOLS)
    run_tests(session, "models and not thorough")


@nox.session(default=False)
def servers(session: nox.Session) -> None:
    """Run the tests that need npm, Verdaccio, Dask or Chromium."""
    session.install("playwright")
    run_tests(session, "servers", "test,cluster")


@nox.session(default=False)
def stress(session: nox.Session) -> None:
    """Kill and crowd the commands, fill the disk, and try each limit under caps."""
    run_tests(session, "stress")


@nox.session(default=False)
def fuzz(session: nox.Session) -> None:
    """Fuzz one of our parsers for some seconds, as in `nox -s fuzz -- pages 600`."""
    session.install("-e", ".[test]", "atheris")
    session.run("python", "-m", "tests.fuzz", *session.posargs)


@nox.session(default=False)
def benchmarks(session: nox.Session) -> None:
    """Run the named scripts in benchmarks/, as in `nox -s benchmarks -- startup`."""
    if {"recordings", "real_models"}.intersection(session.posargs):
        install_torch(session)
    if "real_models" in session.posargs:
        session.install("optimum-onnx")
    session.install("-e", ".[test]", "psutil", *MODEL_TOOLS)
    for name in session.posargs or ["startup", "suites", "models"]:
        session.run("python", "-m", f"benchmarks.{name}")
