"""The lab's own command after each run, one at a time and never in the queue's way."""

import logging
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pa_tui.config.engine import EngineSettings
from pa_tui.engine.paths import Paths
from pa_tui.engine.store.transitions import Store

log = logging.getLogger(__name__)


class AfterScan:
    """A run stays due until its command has ended, so a crash may repeat the command but never skips it."""

    def __init__(self, store: Store, paths: Paths) -> None:
        self.problem: str | None = None
        self._store = store
        self._paths = paths
        self._call: _Call | None = None

    def advance(self, settings: EngineSettings) -> None:
        if call := self._call:
            if call.process.poll() is None:
                if time.monotonic() - call.started > settings.after_scan_timeout_s:
                    call.kill()
                return
            self._call = None
            code, output = call.process.returncode, call.output()
            self._ended(call.run_id, f"ended with status {code}. {output}".strip() if code else None)
        if not settings.after_scan:
            if self._store.row("SELECT 1 FROM runs WHERE hook_due"):
                self._store.execute("UPDATE runs SET hook_due = 0 WHERE hook_due")
        elif run := self._store.run(self._store.value("SELECT min(id) FROM runs WHERE hook_due")):
            source, result = self._paths.folder / os.fsdecode(run["name"]), os.fsdecode(run["result"] or b"")
            command = fill_in(settings.after_scan, {"source": str(source), "result": result, "status": run["state"]})
            try:
                self._call = _Call(run["id"], command)
            except (OSError, ValueError) as error:
                self._ended(run["id"], f"could not start: {error}")

    def close(self) -> None:
        if self._call:
            self._call.kill()
            self._call.output()

    def _ended(self, run_id: int, problem: str | None) -> None:
        self.problem = problem and f"engine.after_scan {problem}"
        if self.problem:
            log.warning("%s", self.problem)
            self._store.add_log(run_id, self.problem)
        self._store.execute("UPDATE runs SET hook_due = 0 WHERE id = ?", run_id)


def fill_in(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """In one pass, so that braces in a file's name stay as they are."""
    return [re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), argument) for argument in command]


class _Call:
    def __init__(self, run_id: int, command: list[str]) -> None:
        self.run_id = run_id
        self.started = time.monotonic()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - `output` closes it
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self._output, stderr=subprocess.STDOUT, process_group=0
        )

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def output(self) -> str:
        """Its last words."""
        with self._output as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 300))
            return file.read().decode(errors="replace").strip()
