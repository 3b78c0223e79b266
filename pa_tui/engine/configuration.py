"""The engine's configuration file. It is chosen once, at the start, and then followed as it is edited."""

import logging
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pa_tui.config import Settings, find_config, load_settings
from pa_tui.config.load import user_config
from pa_tui.engine.client import Client
from pa_tui.engine.lifetime import leave_deleted_folder
from pa_tui.engine.lock import refuse_second_host
from pa_tui.engine.paths import Paths
from pa_tui.errors import SettingsError
from pa_tui.shares import PATIENCE_S, Share

log = logging.getLogger(__name__)

# What runs a command or decides where files are written. Results go beside watch.folder by default.
GUARDED = ("engine.after_scan", "engine.store_folder", "output.folder", "watch.folder")
Content = tuple[bytes, int, int] | None  # with the file's owner and permissions, so that mending those is an edit too


class Configuration:
    path: Path | None
    loaded: Settings
    paths: Paths
    _applied: Content
    _last_read: Content

    def __init__(self, named: Path | None, overrides: Mapping[str, Any]) -> None:
        """With no file named, it is the one that `find_config` finds, or else the one that the folder last had."""
        self.named, self.overrides = named, dict(overrides)
        self.error: str | None = None
        self._share = Share(PATIENCE_S)
        self._use(find_config(named))
        with closing(Client(self.paths)) as client:
            self.last_used = client.status().config
        if self.path is None and self.last_used and Path(self.last_used).is_file():
            # A new login in another directory must not put a configured folder back on the defaults.
            try:
                self._use(Path(self.last_used))
            except SettingsError as error:
                raise SettingsError(f"{error} This folder was last watched with that file.") from None

    def refresh(self) -> bool:
        """Take up an edit once it reads the same twice running, since a half-saved file may well be valid."""
        leave_deleted_folder()
        with suppress(TimeoutError):
            return self._take_up(self._share.call(self._read))
        return False

    def _take_up(self, content: Content) -> bool:
        before, self._last_read = self._last_read, content
        if self._last_read != before or self._last_read == self._applied:
            return False
        self._applied = self._last_read
        try:
            loaded = self._load()
            paths = Paths.of(loaded, self.paths.folder if loaded.watch.folder == self.loaded.watch.folder else None)
            if paths.state != self.paths.state:
                raise SettingsError("watch.folder and engine.store_folder cannot change while the engine runs.")
        except (SettingsError, OSError) as error:
            self.error = str(error)
            log.warning("Keeping the last good settings: %s", error)
            return False
        self.loaded, self.paths, self.error = loaded, paths, None
        log.info("Took up the settings in %s", self.path)
        return True

    def follow_link(self) -> None:
        """Take watch.folder for what it leads to now."""
        self.paths = Paths.of(self.loaded)

    def _use(self, path: Path | None) -> None:
        self.path = path.absolute() if path else None
        self._applied = self._last_read = self._read()
        self.loaded = self._load()
        self.paths = Paths.of(self.loaded)
        refuse_second_host(self.paths.lock)
        by_chance = not self.named and self.path != user_config()
        if self.path and by_chance and self.path.parent.resolve().is_relative_to(self.paths.folder):
            raise SettingsError(
                f"{self.path} lies in the hot folder, where anyone who can write a scan could have put it. "
                "Read it, and if it is right, name it with --config or move it out of that folder."
            )

    def _load(self) -> Settings:
        return load_settings(self.path, self.overrides, () if self.named else GUARDED)

    def _read(self) -> Content:
        try:
            return (self.path.read_bytes(), (found := self.path.stat()).st_uid, found.st_mode) if self.path else None
        except OSError:
            return None
