"""The engine as a process: its lock, its log, its signals, and starting over when the store is lost."""

import logging
import signal
import sqlite3
import threading
import time
from contextlib import closing, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from pa_tui.engine.configuration import Configuration
from pa_tui.engine.disk import ResultsDisk
from pa_tui.engine.launch import require_folder
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.lock import Lock, LockedError
from pa_tui.engine.loop import Engine
from pa_tui.engine.paths import Paths
from pa_tui.engine.reconcile import OLD_SCANS
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.errors import EngineError
from pa_tui.results.identity import follow_renamed_folder

log = logging.getLogger(__name__)

LOG_BYTES = 5_000_000
LOG_FILES = 4
RETRY_S = 1.0


def serve(configuration: Configuration, echo: bool) -> None:
    """Until SIGTERM, SIGINT, SIGHUP or a viewer's request. `echo` copies the log to standard error."""
    paths = configuration.paths
    require_folder(paths)
    signals: list[int] = []
    for sign in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(sign) != signal.SIG_IGN or sign == signal.SIGTERM:  # nohup keeps its meaning
            signal.signal(sign, lambda number, _: signals.append(number))
    with closing(_Service(configuration, signals, echo)) as service:
        service.run()
    log.info("Stopped")


class _Service:
    def __init__(self, configuration: Configuration, signals: list[int], echo: bool) -> None:
        self._echo = echo
        self._configuration = configuration
        self._lock = Lock(configuration.paths.lock, configuration.paths.folder)
        self._signals = signals
        self._engine: Engine | None = None
        self._notice: str | None = None

    def close(self) -> None:
        self._lock.release()

    def run(self) -> None:
        """An error before the first engine is up goes to whoever started it. After that, nobody is there to tell."""
        while not (self._signals or (self._engine and self._engine.stopped)):
            paths = self._configuration.paths
            if self._lock.path != paths.lock:  # the engine has followed a link
                self._lock.release()
                self._lock = Lock(paths.lock, paths.folder)
            try:
                _hold(self._lock, paths)
                _start_log(paths, self._echo)
                log.info("Watching %s; results go to %s", paths.folder, paths.results)
                self._run_engine(paths)
            except Exception as error:  # the fault boundary: all state is on disk, so starting over is safe
                if _is_corrupt(error):
                    log.error("Discarding the store: %s", error)
                    _discard(paths.store)
                elif self._engine is None and isinstance(error, sqlite3.Error):
                    raise EngineError(f"{paths.store}: {error}. Check that disk's space and permissions.") from None
                elif self._engine is None or isinstance(error, LockedError):
                    raise
                else:
                    log.exception("Starting over")
                    self._notice = f"The engine started over after an error: {error}. See {paths.log}."
                    time.sleep(RETRY_S)
                    self._configuration.refresh()

    def _run_engine(self, paths: Paths) -> None:
        with closing(_open_store(paths)) as store, closing(ResultsDisk(paths, store)) as disk:
            fresh = not store.get("listed")
            if fresh and paths.results == Path(f"{paths.folder}-results") and not paths.results.exists():
                with suppress(OSError):  # it then starts with no results
                    follow_renamed_folder(paths.folder, paths.results)
            disk.open(required=fresh, at_start=self._engine is None)
            if fresh and (paths.results / OLD_SCANS).exists():
                self._notice = "The list was rebuilt from the results folder."
            store.use_results(paths.results)
            live = LiveSettings(store, self._configuration.loaded)
            self._engine = Engine(self._configuration, store, Sync(store, paths, disk, live), live, self._notice)
            self._engine.run(lambda: not self._signals, lambda: _hold(self._lock, paths))


def _open_store(paths: Paths) -> Store:
    if not paths.store.exists():
        _discard(paths.store)
    paths.make_file(paths.store)
    store = Store(paths.store)
    try:
        if not store.is_intact():
            raise sqlite3.DatabaseError("it fails its integrity check")
    except BaseException:
        store.close()
        raise
    return store


def _is_corrupt(error: Exception) -> bool:
    """Its subclasses are for a full disk, a busy file and the like."""
    return type(error) is sqlite3.DatabaseError


def _discard(store: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{store}{suffix}").unlink(missing_ok=True)


def _hold(lock: Lock, paths: Paths) -> None:
    paths.make_file(paths.lock)
    lock.hold(wait=1)
    lock.renew()


def _start_log(paths: Paths, echo: bool) -> None:
    paths.make_file(paths.log)
    file = RotatingFileHandler(paths.log, maxBytes=LOG_BYTES, backupCount=LOG_FILES, errors="backslashreplace")
    handlers: list[logging.Handler] = [file, logging.StreamHandler()] if echo else [file]
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=handlers, force=True
    )
    logging.raiseExceptions = False  # a full disk must not stop the engine through its log
    threading.excepthook = lambda failure: log.error("A thread failed", exc_info=failure.exc_value)
