"""The detached engine, as `launch.start` runs it."""

import json
import signal
import sys
from pathlib import Path

from pa_tui.engine.configuration import Configuration
from pa_tui.engine.lifetime import end_with_parent
from pa_tui.engine.service import serve
from pa_tui.errors import PaTuiError

request = json.loads(sys.argv[1])
if request["tied"]:
    end_with_parent(signal.SIGTERM)
try:
    serve(Configuration(request["config"] and Path(request["config"]), request["overrides"]), echo=False)
except (PaTuiError, OSError) as error:
    sys.exit(str(error))
