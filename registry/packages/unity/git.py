"""Ask git which commit a dependency means, and for its package.json there."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from registry.errors import ConflictError, InputError, UnavailableError
from registry.packages.addresses import public
from registry.packages.repository import git_environment, run_git
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.package import PACKAGE_JSON
from registry.packages.unity.specifiers import COMMIT, GitAddress
from registry.support.digests import digest
from registry.support.files import TEXT_LIMIT
from registry.support.home import cache_folder
from registry.support.scratch import scratch_folder
from registry.support.sealed import read_sealed, write_sealed
from registry.support.urls import mirrored

_NO_SUCH_REVISION = re.compile("couldn't find remote ref|not our ref|unadvertised|does not support")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--filter=blob:none")


def fetch_package(text: str, mirrors: Mapping[str, str], *, offline: bool) -> tuple[str, Document]:
    """Return the commit that a valid git specifier means now, and the package.json in it."""
    address = GitAddress.parse(text)
    copy = cache_folder("git") / digest(public(text))
    path = f"{address.folder}/{PACKAGE_JSON}".lstrip("/")
    place = Path(f"{public(address.url).rpartition('/')[2]}/{path}")
    if offline or COMMIT.fullmatch(address.revision):
        cached = read_sealed(copy)
        if cached:
            return cached[0], Document(place, cached[1].encode())
    if offline and not address.url.startswith("file:"):
        hint = "Run once without --offline to fill it."
        raise UnavailableError(f"{public(text)} is not in the cache", hint=hint)
    # A mirror for * stands in for registries, which git cannot talk to.
    named = {source: mirror for source, mirror in mirrors.items() if source != "*"}
    revision = address.revision or "HEAD"
    with _remote(mirrored(address.url, named)) as remote:
        found = remote.fetch(revision)
        if found is None:
            raise ConflictError(f"{public(address.url)} has no revision {revision}")
        content = remote.read(found, path)
    write_sealed(copy, [found, content])
    return found, Document(place, content.encode())


def has_commit(text: str, commit: str) -> bool:
    """Return True if a fresh clone of the repository would hold that commit."""
    with _remote(GitAddress.parse(text).url) as remote:
        return remote.search(commit) is not None


def is_branch(address: GitAddress) -> bool:
    """Return True if a revision is a branch of its repository. git prefers a tag of that name."""
    name = address.revision.removeprefix("refs/heads/")
    branch, tag = f"refs/heads/{name}", f"refs/tags/{address.revision}"
    with _remote(address.url) as remote:
        found = remote.refs(branch, tag)
    return branch in found and tag not in found


@contextmanager
def _remote(url: str) -> Iterator["_Remote"]:
    with scratch_folder() as folder:
        yield _Remote(url, str(folder))


class _Remote:
    """A repository, seen through an empty one of our own. Nothing is checked out."""

    def __init__(self, url: str, folder: str) -> None:
        self._shown = public(url)
        self._folder = folder
        self._env = git_environment()
        self._env.setdefault("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
        # Pass the address in the environment, where it is not read as an option or saved to a file.
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        self._env |= {
            "GIT_CONFIG_COUNT": str(count + 1),
            f"GIT_CONFIG_KEY_{count}": "remote.origin.url",
            f"GIT_CONFIG_VALUE_{count}": url,
            "GIT_DIR": folder,
        }
        self._output("init", "--quiet", "--bare", "--template=")

    def fetch(self, revision: str) -> str | None:
        done = self._run(*_FETCH, "--depth=1", "--", "origin", revision)
        if done.returncode == 0:
            return self._commit("FETCH_HEAD")
        if not _NO_SUCH_REVISION.search(done.stderr):
            raise self._failure(done)
        # A short commit id, or a server that hands out only branches and tags.
        return self.search(revision)

    def search(self, revision: str) -> str | None:
        """Look for a revision in the history of every branch and tag."""
        refs = [f"+refs/{kind}/*:refs/{kind}/*" for kind in ("heads", "tags")]
        self._output(*_FETCH, "--", "origin", *refs, "+HEAD:refs/remotes/origin/HEAD")
        commit = self._commit("origin/HEAD" if revision == "HEAD" else revision)
        # Asking about an absent commit makes git try to fetch it, and that may even work.
        if commit and self._output("for-each-ref", "--contains", commit):
            return commit
        return None

    def refs(self, *names: str) -> list[str]:
        return self._output("ls-remote", "--", "origin", *names).split()[1::2]

    def read(self, commit: str, path: str) -> str:
        listed = self._output("ls-tree", "-l", commit, "--", f":(literal){path}").split()
        if listed[1:2] != ["blob"]:
            hint = "If the package is in a subfolder, add ?path=/folder to the URL."
            raise ConflictError(f"{self._shown} has no {path} at {commit[:12]}", hint=hint)
        if int(listed[3]) > TEXT_LIMIT:
            raise InputError(f"{path} in {self._shown} is larger than the limit of 16 MiB")
        return self._output("cat-file", "blob", listed[2])

    def _commit(self, revision: str) -> str | None:
        done = self._run("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}")
        return done.stdout.strip() if done.returncode == 0 else None

    def _output(self, *arguments: str) -> str:
        done = self._run(*arguments)
        if done.returncode:
            raise self._failure(done)
        return done.stdout

    def _failure(self, done: subprocess.CompletedProcess[str]) -> UnavailableError:
        lines = done.stderr.splitlines()
        causes = [line.strip() for line in lines if line.strip() and not line.startswith("warning")]
        return UnavailableError(
            f"git cannot fetch {self._shown} ({public(' '.join(causes[:2]))})",
            hint="Check the address, and that git can reach it without asking for a password.",
        )

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return run_git(self._folder, *arguments, env=self._env, about=self._shown)
