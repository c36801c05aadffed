"""Take credentials out of what another program prints, and out of its command line."""

import os
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote

from registry.support.urls import redact

_MASK = "***"
# A shorter value, such as "true", would be found all over ordinary text.
_SHORTEST = 6
_SECRET_VARIABLE = re.compile(
    r"SECRET|PASSW|CREDENTIAL|(TOKEN|APIKEY|(?<![A-Z])(KEY|PASS|PAT|AUTH))(?![A-Z]|_SOCK)",
    re.IGNORECASE,
)
_SECRET_WORD = (
    r"(?:token|secret|passw(?:or)?d|(?:api|access|auth|encryption|secret|private)[-_]?key)"
)
_SECRET_OPTION = re.compile(rf"--?[\w-]*{_SECRET_WORD}", re.IGNORECASE)
_ASSIGNED = re.compile(rf"""({_SECRET_WORD}["']?\s?[=:]\s?["']?)[^\s"',;=]{{6,}}""", re.IGNORECASE)
_HEADER = re.compile(r"""(authorization\W{1,6}(?:\w+ )?|\bbearer )[^\s"']{6,}""", re.IGNORECASE)
_KNOWN_TOKEN = re.compile(
    r"\b(?:(?:hf|gh[pousr]|github_pat)_|(?:sk|glpat|pypi|xox[abp])-|AKIA|eyJ)[\w.-]{16,}"
)
_USERINFO = re.compile(r"://([^/\s@]+)@")


def masked(text: str, known: Iterable[str] = ()) -> str:
    """Mask the ``known`` secrets, those in the environment, and whatever looks like one."""
    spellings = set()
    for secret in (*known, *_environment_secrets()):
        spellings.update([secret, quote(secret, safe=""), unquote(secret), *secret.splitlines()])
    for spelling in sorted(spellings, key=len, reverse=True):
        if len(spelling) >= _SHORTEST:
            text = text.replace(spelling, _MASK)
    text = _KNOWN_TOKEN.sub(_MASK, redact(text))
    return _ASSIGNED.sub(rf"\1{_MASK}", _HEADER.sub(rf"\1{_MASK}", text))


def masked_words(command: Sequence[str]) -> list[str]:
    """Mask the secrets in a command's arguments."""
    secrets = secrets_in(command)
    words = []
    for word in command:
        option, has_value, _ = word.partition("=")
        if has_value and _SECRET_OPTION.fullmatch(option):
            words.append(f"{option}={_MASK}")
        else:
            words.append(_MASK if word in secrets else masked(word, secrets))
    return words


def secrets_in(command: Sequence[str]) -> list[str]:
    """Return the values of options such as ``--token``, and the passwords in addresses."""
    secrets: list[str] = []
    for position, word in enumerate(command):
        option, has_value, value = word.partition("=")
        if _SECRET_OPTION.fullmatch(option):
            secrets += [value] if has_value else command[position + 1 : position + 2]
        secrets += _passwords_in(word)
    return secrets


def _environment_secrets() -> list[str]:
    secrets = []
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            secrets.append(value)
        secrets += _passwords_in(value)
    return secrets


def _passwords_in(text: str) -> list[str]:
    """Return each address's password, or its user if that stands alone, as a token does."""
    return [userinfo.rpartition(":")[2] for userinfo in _USERINFO.findall(text)]
