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
    """A run stays due until its command has ended, so after a crash the command is repeated."""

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
            self.problem = None
        if (run := self._store.next_after_scan()) is None:
            return
        if not settings.after_scan:
            self._store.end_after_scan()
        elif scan := self._store.scan(run.scan_id):
            values = {
                "source": str(self._paths.folder / scan.name),
                "result": str(run.result or ""),
                "status": run.state,
            }
            command = fill_in(settings.after_scan, values)
            try:
                self._call = _Call(run.id, command)
            except (OSError, ValueError) as error:
                self._ended(run.id, f"could not start: {error}")

    def close(self) -> None:
        if self._call:
            self._call.kill()
            self._call.process.wait()
            self._call.output()

    def _ended(self, run_id: int, problem: str | None) -> None:
        self.problem = problem and f"engine.after_scan {problem}"
        if self.problem:
            log.warning("%s", self.problem)
            self._store.add_log(run_id, self.problem)
        self._store.end_after_scan(run_id)


def fill_in(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """In one pass, so that braces in a file's name stay as they are."""
    return [re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), argument) for argument in command]


class _Call:
    def __init__(self, run_id: int, command: list[str]) -> None:
        self.run_id = run_id
        self.started = time.monotonic()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - `output` closes it
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=self._output, stderr=subprocess.STDOUT, process_group=0
            )
        except BaseException:
            self._output.close()
            raise

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def output(self) -> str:
        """The end of what it printed."""
        with self._output as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 300))
            return file.read().decode(errors="replace").strip()
