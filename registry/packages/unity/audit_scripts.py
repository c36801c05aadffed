"""Find C# scripts that use an inference package which the project does not have."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from registry.errors import InputError
from registry.packages.unity.assets import find_assets
from registry.packages.unity.facts import Engine, facts
from registry.packages.unity.inference import successor_of
from registry.packages.unity.lock import Entries
from registry.support.files import read_bytes
from registry.support.findings import Finding

# What the compiler does not read as code. Each also ends with the file, so none is searched twice.
_NOT_CODE = re.compile(
    r"""
    //[^\n]*
    | /\*.*?(?:\*/|\Z)
    | ^[ \t]*\#[ \t]*(?:region|endregion|error|warning)\b[^\n]*
    | @\$?"(?:[^"]|"")*+"?
    | "(?:[^"\\\n]|\\.)*+"?
    | '(?:[^'\\\n]|\\.)*+'?
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_CONDITION = re.compile(r"\s*#\s*(if|endif)\b")
_CONSTRAINED = re.compile(r'"defineConstraints"\s*:\s*\[\s*"')


def script_findings(project: Path, entries: Entries) -> Iterator[Finding]:
    """Yield a finding for each script that cannot compile with the packages in ``entries``."""
    present, absent = [], []
    for engine in facts().engines.values():
        if engine.package in entries and not successor_of(entries, engine.package):
            present.append(engine)
        else:
            absent.append(engine)
    files: list[Path] = []
    for folder in ("Assets", "Packages"):
        files += find_assets(project / folder, ".cs", ".dll", ".asmdef", ".asmref")
    code = _scripts_that_mention(absent, files)
    assemblies = {file.parent: file for file in files if file.suffix in (".asmdef", ".asmref")}
    for engine in absent:
        if _is_copied_in(engine.namespace, files, code.values()):
            continue
        for file, text in code.items():
            line = _first_use(engine.namespace, text)
            if line and not _may_be_left_out(file, assemblies):
                message = f"it uses {engine.namespace}, and {_lack(engine, entries)}"
                fix = f"Add {engine.package} to the manifest."
                if present:
                    fix = f"Port it to {present[-1].namespace}, or delete it."
                yield Finding("missing-namespace", "error", str(file), line, message, fix)


def _scripts_that_mention(engines: Collection[Engine], files: Collection[Path]) -> dict[Path, str]:
    """Return the code of those scripts, with comments and strings blanked out."""
    scripts = {}
    for file in files:
        text = _text_of(file) if file.suffix.lower() == ".cs" else ""
        if any(engine.namespace in text for engine in engines):
            scripts[file] = _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n") or " ", text)
    return scripts


def _text_of(file: Path) -> str:
    """Read a script. Comments come in every code page, and only the ASCII matters here."""
    try:
        data = read_bytes(file)
    except InputError:
        return ""
    text = data.decode(json.detect_encoding(data), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _is_copied_in(namespace: str, files: Collection[Path], scripts: Collection[str]) -> bool:
    """Return True if the project has the namespace in a library or a script of its own."""
    if any(file.name == f"{namespace}.dll" for file in files):
        return True
    declaration = re.compile(rf"\bnamespace\s+{re.escape(namespace)}\b")
    return any(declaration.search(code) for code in scripts)


def _first_use(namespace: str, code: str) -> int | None:
    """Return the first line that names the namespace, but for those under an ``#if``."""
    use = re.compile(rf"(?<![\w.]){re.escape(namespace)}\b")
    depth = 0
    for number, line in enumerate(code.split("\n"), 1):
        condition = _CONDITION.match(line)
        if condition:
            depth += 1 if condition[1] == "if" else -1
        elif depth <= 0 and use.search(line):
            return number
    return None


def _may_be_left_out(script: Path, assemblies: dict[Path, Path]) -> bool:
    """Return True if a script's assembly is compiled only on some condition, or is elsewhere."""
    for folder in script.parents:
        if folder in assemblies:
            assembly = assemblies[folder]
            return assembly.suffix == ".asmref" or bool(_CONSTRAINED.search(_text_of(assembly)))
    return False


def _lack(engine: Engine, entries: Entries) -> str:
    if engine.package in entries:
        return f"{engine.package} {entries[engine.package].version} is an empty shim"
    return f"the lock has no {engine.package}"
