"""The settings in force: the configuration, what operators have set for all scans, and the files that these name."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pa_tui.acquisition import Stamp
from pa_tui.config import Settings, override
from pa_tui.config.keys import flatten, known_key
from pa_tui.engine.store.transitions import Store
from pa_tui.errors import SettingsError
from pa_tui.results.settings import named_files
from pa_tui.shares import PATIENCE_S, Share

log = logging.getLogger(__name__)


class LiveSettings:
    def __init__(self, store: Store, loaded: Settings) -> None:
        self.share = Share(PATIENCE_S)  # for the loop's calls on the hot folder, and on the files that settings name
        self._store = store
        self._files: dict[str, str | None] = store.get("named_files", {})  # each with its stamp; None if it is missing
        before = store.get("settings")
        self.load(loaded)
        self.changed_while_down = before != store.get("settings")

    def load(self, loaded: Settings) -> None:
        """Each default is [value, what the configuration said then], and lapses when that changes."""
        self._loaded = loaded
        self._configured = dict(flatten(loaded.model_dump(mode="json")))
        try:
            defaults = {known_key(key): pair for key, pair in self._store.get("defaults", {}).items()}
            self._apply({key: pair for key, pair in defaults.items() if pair[1] == self._configured.get(key)})
        except SettingsError as error:
            log.warning("Dropping the operator's settings, which the configuration now contradicts: %s", error)
            self._apply({})

    def set_defaults(self, overrides: Mapping[str, Any]) -> None:
        added = {key: [value, self._configured.get(key)] for key, value in overrides.items()}
        self._apply(
            {key: pair for key, pair in (self._store.get("defaults", {}) | added).items() if pair[0] is not None}
        )

    def follow_files(self, settings: Settings) -> None:
        """From now on, a change to a file that those settings name counts as a change of settings."""
        if new := {str(path) for path in self.share.call(named_files, settings).values()} - self._files.keys():
            self._files |= {path: self.share.call(_stamp, path) for path in new}
            self.save_files()

    def look_at_files(self) -> None:
        """Called in the watcher's thread, since such a file may lie on a share that hangs."""
        for path, before in list(self._files.items()):
            if (stamp := _stamp(path)) != before:
                log.info("%s has changed", path)
                self._files[path], self.version = stamp, time.time_ns()

    def save_files(self) -> None:
        self._store.set("named_files", dict(self._files))

    def _apply(self, defaults: Mapping[str, list[Any]]) -> None:
        self.settings = override(self._loaded, {key: value for key, (value, _) in defaults.items()})
        self.version = time.time_ns()  # changes whenever runs might turn out differently
        with self._store.transaction():
            self._store.set("defaults", defaults)
            self._store.set("settings", self.settings.model_dump(mode="json", exclude_unset=True))


def _stamp(path: str) -> str | None:
    try:
        return str(Stamp.of(Path(path)))
    except OSError:
        return None
