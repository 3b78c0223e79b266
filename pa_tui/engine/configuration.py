"""The configuration file, followed as it is edited."""

import logging
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from pa_tui.config import find_config, load_settings
from pa_tui.engine.client import Client
from pa_tui.engine.lifetime import leave_deleted_folder
from pa_tui.engine.paths import Paths
from pa_tui.errors import SettingsError

log = logging.getLogger(__name__)


class Configuration:
    def __init__(self, explicit: Path | None, overrides: Mapping[str, Any]) -> None:
        self.explicit = explicit
        self.overrides = dict(overrides)
        self.error: str | None = None
        self.path: Path | None = None
        self._applied = self._last_read = self._read()
        self.path = self._applied[0]
        self.loaded = load_settings(self.path, overrides)
        self.paths = Paths.of(self.loaded)
        with closing(Client(self.paths)) as client:
            self.last_used = client.status().config
        if self.path is None and self.last_used and Path(self.last_used).is_file():
            # A new login in another directory must not put a configured folder back on the defaults.
            self.path = Path(self.last_used)
            self._last_read = self._read()
            if not self.refresh():
                raise SettingsError(f"{self.error} This folder was last watched with {self.last_used}.")

    def refresh(self) -> bool:
        """Take up an edit once it reads the same twice running, since a half-saved file may well be valid."""
        leave_deleted_folder()
        before, self._last_read = self._last_read, self._read()
        if self._last_read != before or self._last_read == self._applied:
            return False
        self._applied = self._last_read
        path = self._applied[0]
        try:
            loaded = load_settings(path, self.overrides)
            paths = Paths.of(loaded)
            if paths.state != self.paths.state:
                raise SettingsError("watch.folder and engine.store_folder cannot change while the engine runs.")
        except (SettingsError, OSError) as error:
            self.error = str(error)
            log.warning("Keeping the last good settings: %s", error)
            return False
        self.path, self.loaded, self.paths, self.error = path, loaded, paths, None
        log.info("Took up the settings in %s", path)
        return True

    def _read(self) -> tuple[Path | None, bytes | None]:
        """A file that is in use stays the one, so that deleting it is an error and not a return to defaults."""
        path = self.path or find_config(self.explicit)
        path = path and path.absolute()
        try:
            return path, path.read_bytes() if path else None
        except OSError:
            return path, None
