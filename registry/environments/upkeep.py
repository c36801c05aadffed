"""Start workers in an environment, and see that it is not to blame when they fail."""

from collections.abc import Mapping
from contextlib import suppress

from registry.environments.building import RECORD, ensure_built
from registry.environments.environment import Environment
from registry.environments.inventory import delete_bytecode, find_damage
from registry.environments.worker import StartError, Worker
from registry.hooks.backends import BackendPlugin, OptionValue
from registry.packages.python.indexes import Indexes
from registry.support.observer import Observer


class Upkeep:
    """Sizes and times are compared before each start. Every byte is read at most once."""

    def __init__(self, environment: Environment, indexes: Indexes, observer: Observer) -> None:
        self._environment, self._indexes, self._observer = environment, indexes, observer
        self._folder = environment.recipe.folder if environment.recipe else None
        self._is_read = False
        self._started_in: object = None

    def start(
        self, plugin: BackendPlugin, options: Mapping[str, OptionValue], *, thorough: bool
    ) -> Worker:
        is_new = self._mend(thorough=thorough and not self._is_read)
        try:
            return self._launch(plugin, options)
        except StartError:
            if is_new or self._folder is None:
                raise
        delete_bytecode(self._folder)
        self._mend(thorough=True)
        return self._launch(plugin, options)

    def was_sound(self) -> bool:
        """Whether the last worker's environment was as it had been built. If not, it is now."""
        if not self._is_read and self._mend(thorough=True):
            return False
        return self._build() == self._started_in

    def note_bytecode(self) -> None:
        """After a build or a repair, workers compile what they import. That can be damaged too."""
        if self._folder and self._started_in and self._is_read:
            find_damage(self._folder)

    def _mend(self, *, thorough: bool) -> bool:
        is_new = ensure_built(self._environment, self._indexes, self._observer, thorough=thorough)
        self._is_read = self._is_read or thorough or is_new
        return is_new

    def _launch(self, plugin: BackendPlugin, options: Mapping[str, OptionValue]) -> Worker:
        self._started_in = self._build()
        worker = Worker(self._environment, plugin, options)
        try:
            worker.wait_until_started()
        except BaseException:
            worker.close()
            raise
        return worker

    def _build(self) -> object:
        """Changes when the environment is removed or built again."""
        with suppress(OSError):
            if self._folder:
                status = (self._folder / RECORD).stat()
                return status.st_ino, status.st_mtime_ns
        return None
