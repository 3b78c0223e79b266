"""The settings in force: the configuration, under what operators have set for all scans from now on."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from pa_tui.config import Settings, override
from pa_tui.config.keys import flatten
from pa_tui.engine.store.transitions import Store
from pa_tui.errors import SettingsError

log = logging.getLogger(__name__)


class LiveSettings:
    def __init__(self, store: Store, loaded: Settings) -> None:
        self._store = store
        before = store.get("settings")
        self.load(loaded)
        self.changed_while_down = before != store.get("settings")

    def load(self, loaded: Settings) -> None:
        """Each default is [value, what the configuration said then], and lapses when that changes."""
        self._loaded = loaded
        self._configured = dict(flatten(loaded.model_dump(mode="json")))
        defaults = self._store.get("defaults", {})
        try:
            self._apply({key: pair for key, pair in defaults.items() if pair[1] == self._configured.get(key)})
        except SettingsError as error:
            log.warning("Dropping the operator's settings, which the configuration now contradicts: %s", error)
            self._apply({})

    def set_defaults(self, overrides: Mapping[str, Any]) -> None:
        added = {key: [value, self._configured.get(key)] for key, value in overrides.items()}
        self._apply(
            {key: pair for key, pair in (self._store.get("defaults", {}) | added).items() if pair[0] is not None}
        )

    def _apply(self, defaults: Mapping[str, list[Any]]) -> None:
        self.settings = override(self._loaded, {key: value for key, (value, _) in defaults.items()})
        self.version = time.time_ns()
        with self._store.transaction():
            self._store.set("defaults", defaults)
            self._store.set("settings", self.settings.model_dump(mode="json", exclude_unset=True))
