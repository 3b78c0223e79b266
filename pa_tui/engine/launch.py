"""Starting a detached engine, and attaching to one that runs."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial

from pa_tui.config.keys import flatten
from pa_tui.engine.client import Client
from pa_tui.engine.configuration import Configuration
from pa_tui.engine.paths import Paths
from pa_tui.errors import EngineError

START_LIMIT_S = 60


def attach(configuration: Configuration) -> Client:
    """A client of that folder's engine, which is started if none serves it."""
    client = Client(configuration.paths, partial(start, configuration))
    if client.status().alive:
        if client.store_is_older():
            raise EngineError(f"An earlier pa-tui is watching {client.folder}. Run pa-tui stop, then watch again.")
        client.notice = _difference(client, configuration)
    else:
        results = client.status().results
        start(configuration)
        if results not in ("", str(configuration.paths.results)):
            client.notice = f"This folder's results went to {results}, and now go to {configuration.paths.results}."
        if configuration.last_used not in (None, str(configuration.path)):
            now = configuration.path or "the built-in defaults"
            client.notice = f"This folder was last watched with {configuration.last_used}, and now with {now}."
    return client


def start(configuration: Configuration, tied: bool = False) -> None:
    """Returns once an engine serves the folder. A `tied` one stops when this process ends."""
    configuration.follow_link()
    client = Client(configuration.paths)
    if client.status().alive:
        return
    require_folder(configuration.paths)
    named = configuration.named and str(configuration.path)
    request = json.dumps({"config": named, "overrides": configuration.overrides, "tied": tied}, default=str)
    began = time.time()
    with tempfile.TemporaryFile() as output:
        engine = subprocess.Popen(
            [sys.executable, "-P", "-m", "pa_tui.engine", request],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        threading.Thread(target=engine.wait, daemon=True).start()  # so that it leaves no zombie
        while not ((status := client.status()).alive and status.heartbeat >= began):
            if engine.poll() is not None and not client.status().alive:  # alive: it lost a race to another
                output.seek(0)
                raise EngineError(f"The engine did not start: {output.read().decode(errors='replace').strip()}")
            if time.time() - began > START_LIMIT_S:
                raise EngineError(f"The engine is not up after {START_LIMIT_S} s. See {configuration.paths.log}.")
            time.sleep(0.02)
    client.close()


def require_folder(paths: Paths) -> None:
    """A folder that was watched before may be a share that is down. Any other is a slip of the hand."""
    if not paths.store.exists() and not paths.folder.is_dir():
        raise EngineError(f"{paths.folder} is not a folder. Create it, or name the folder where scans arrive.")


def _difference(client: Client, configuration: Configuration) -> str | None:
    if not client.status().settings_version:
        return None
    ours, theirs = (dict(flatten(each.model_dump(mode="json"))) for each in (configuration.loaded, client.settings()))
    explained = {"watch.folder", *(key for key in client.defaults() if key not in configuration.overrides)}
    keys = sorted(
        key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key) and key not in explained
    )
    if not keys:
        return None
    shown = ", ".join(f"{key} = {json.dumps(theirs.get(key))} (yours: {json.dumps(ours.get(key))})" for key in keys[:4])
    more = f" and {len(keys) - 4} more" if len(keys) > 4 else ""
    return f"The running engine keeps its own settings: {shown}{more}. To use yours, run pa-tui stop and watch again."
