"""One command to run on each release, and the project whose environment it runs in."""

from dataclasses import dataclass
from pathlib import Path

from registry.errors import InputError
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.project.project import Project
from registry.support.secrets import masked_words
from registry.support.wording import shell_line

DEFAULT_TIMEOUT = 1800.0


@dataclass(frozen=True, kw_only=True)
class AppCheck:
    """A request to run a command, from the command line or an ``[[apps]]`` entry."""

    command: tuple[str, ...]
    folder: Path
    """Where the command runs, and where its requirements are looked for."""
    name: str = ""
    backends: tuple[str, ...] = ()
    requirements: tuple[Path, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    watch: tuple[str, ...] = ()
    """Patterns for more files whose change makes a result stale."""
    ignore: tuple[str, ...] = ()
    """Patterns for files whose change does not."""
    is_listed: bool = False
    """Whether the manifest has it. Only then are its results recorded."""

    @property
    def subject(self) -> str:
        """What results call it."""
        return self.name or shell_line(masked_words(self.command))

    def applies_to(self, plugin: BackendPlugin) -> bool:
        """Return True if it names the backend or its family, or names none."""
        if not self.backends:
            return not plugin.oracle
        return plugin.name in self.backends or installed().family_name(plugin.name) in self.backends


def manifest_apps(project: Project) -> list[AppCheck]:
    """Return the manifest's ``[[apps]]``. Their paths start from the manifest's folder."""
    if project.manifest is None or project.manifest_path is None:
        return []
    start = project.manifest_path.parent.resolve()
    apps: dict[str, AppCheck] = {}
    for entry in project.manifest.apps:
        app = AppCheck(
            command=tuple(entry.command),
            folder=(start / entry.directory).resolve() if entry.directory else project.root,
            name=entry.name,
            backends=tuple(entry.backends),
            requirements=tuple(start / file for file in entry.requirements),
            extras=tuple(entry.extras),
            groups=tuple(entry.groups),
            timeout=entry.timeout or DEFAULT_TIMEOUT,
            watch=tuple(entry.watch),
            ignore=tuple(entry.ignore),
            is_listed=True,
        )
        if app.subject in apps:
            raise InputError(
                f"two [[apps]] are called {app.subject!r}",
                file=project.manifest_path,
                hint="Give each its own `name`.",
            )
        apps[app.subject] = app
    return list(apps.values())
