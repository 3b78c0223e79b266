"""Where one hot folder's files live."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

from pa_tui.config import Settings
from pa_tui.errors import SettingsError
from pa_tui.shares import Share

RESOLVE_S = 2


def _resolved(path: Path) -> Path:
    """As it was given, if its share hangs: `status` and the viewer must still find the engine."""
    try:
        return Share(RESOLVE_S).call(path.expanduser().resolve)
    except TimeoutError:
        return path.expanduser().absolute()


def mount_point(folder: Path) -> str:
    return str(next(path for path in (folder, *folder.parents) if os.path.ismount(path)))


@dataclass(frozen=True)
class Paths:
    folder: Path
    results: Path
    state: Path
    shared: bool = False

    @classmethod
    def of(cls, settings: Settings, folder: Path | None = None) -> Self:
        """`folder` is what watch.folder stood for earlier, which matters if that is a link that has moved on."""
        if settings.watch.folder is None:
            raise SettingsError(
                "No folder to watch. Name one (pa-tui watch DIR), set watch.folder in config.toml, or try pa-tui demo."
            )
        folder = folder or _resolved(settings.watch.folder)
        results = _resolved(settings.output.folder or Path(f"{folder}-results"))
        if folder.is_relative_to(results):
            raise SettingsError(
                f"The results folder {results} holds the watched folder {folder}. Set output.folder to another place."
            )
        shared = settings.engine.store_folder
        home = shared.expanduser().resolve() if shared else user_state_path("pa-tui")
        digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]
        return cls(folder, results, home / f"{folder.name[:40]}-{digest}", shared is not None)

    @property
    def store(self) -> Path:
        return self.state / "store.sqlite"

    @property
    def lock(self) -> Path:
        return self.state / "engine.lock"

    @property
    def log(self) -> Path:
        return self.state / "engine.log"

    def make_state_folder(self) -> None:
        """Private, unless the lab named a folder to share: then it takes that folder's permissions."""
        if not self.state.is_dir():
            self.state.parent.mkdir(parents=True, exist_ok=True)
            self.state.mkdir(mode=0o700, exist_ok=True)
            if self.shared:
                self.state.chmod(self.state.parent.stat().st_mode & 0o2777)

    def make_file(self, path: Path) -> None:
        """Create a file in the state folder for the same accounts as the folder, whatever the umask."""
        self.make_state_folder()
        if not path.exists():
            path.touch(0o600)
            path.chmod(self.state.stat().st_mode & 0o666)
