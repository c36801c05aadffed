"""Run the real command in a process of its own."""

import json
import os
import subprocess
import sys


def registry(*arguments, cwd=None, env=None, timeout=300):
    result = subprocess.run(
        [sys.executable, "-m", "registry", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def registry_json(*arguments, code=0, **options):
    result = registry(*arguments, "--format", "json", **options)
    assert result.returncode == code, result.stdout + result.stderr
    document = json.loads(result.stdout)
    assert document["schema"] == 1
    return document
