"""Fuzz one of our parsers with atheris: ``python -m tests.fuzz NAME SECONDS``.

A harness is a module here with ``seeds()``, ``WORDS`` for the mutator, and ``check(data)``, which
runs in an empty folder and raises at a wrong answer. Each kind of finding is printed once, with its
input, and the search goes on. Keep a finding as a plain test beside the parser's other tests.
"""

import contextlib
import importlib
import os
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import atheris

from registry.errors import RegistryError

NAMES = ("demos", "json_positions", "pages", "prefabs", "targets")


class Search:
    def __init__(self, check, seconds):
        self.check, self.seconds, self.start = check, seconds, time.monotonic()
        self.runs, self.found = 0, set()

    def __call__(self, data):
        self.attempt(data)
        if time.monotonic() - self.start > self.seconds:
            processor = f"{time.process_time():.0f} s of processor time"
            say(f"{self.runs:,} runs in {processor}, {len(self.found)} findings")
            shutil.rmtree(Path.cwd())
            os._exit(bool(self.found))  # libFuzzer would take SystemExit for a crash.

    def attempt(self, data):
        self.runs += 1
        try:
            with contextlib.suppress(RegistryError), warnings.catch_warnings(action="error"):
                self.check(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            if kind not in self.found:
                self.found.add(kind)
                say(f"FINDING {kind}\n{data!r}\n{traceback.format_exc(-4)}")


def say(text):
    print(text, flush=True)  # noqa: T201


def main(name, seconds):
    followed = ["registry", "registry_plugins", "html", "packaging", "semver"]
    with atheris.instrument_imports(include=followed):
        harness = importlib.import_module(f"tests.fuzz.{name}")
    folder = tempfile.mkdtemp(prefix="fuzz-")
    os.chdir(folder)
    os.environ["REGISTRY_HOME"] = folder
    Path("corpus").mkdir()
    for number, seed in enumerate(harness.seeds()):
        Path("corpus", str(number)).write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word) for word in harness.WORDS)
    Path("words").write_text("".join(f'"{word}"\n' for word in words))
    # libFuzzer itself stops at a hang or at runaway memory, and saves the input in the folder.
    caps = ["-timeout=120", "-rss_limit_mb=2048", f"-artifact_prefix={folder}/"]
    arguments = [name, "corpus", "-dict=words", "-max_len=4096", "-verbosity=0", *caps]
    atheris.Setup(arguments, Search(harness.check, seconds))
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in NAMES:
        sys.exit(f"usage: python -m tests.fuzz {'|'.join(NAMES)} SECONDS")
    main(sys.argv[1], float(sys.argv[2]))
