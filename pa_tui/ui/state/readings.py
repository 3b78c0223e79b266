"""What the measuring screen shows of its regions. Each is worked out in the background, by the library's own calls."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from pa_tui.analysis.courses import Course, measure_course
from pa_tui.analysis.layers import Layers
from pa_tui.analysis.motion import Motion
from pa_tui.analysis.profiles import Profile, measure_profile
from pa_tui.analysis.regions import Region
from pa_tui.analysis.timeline import Timing
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.engine.model import ScanSummary
from pa_tui.results import Result
from pa_tui.ui.state.background import Background
from pa_tui.ui.state.placing import Placing
from pa_tui.ui.state.view_model import ViewModel


@dataclass(frozen=True)
class Source:
    """Which images are measured. `created` tells apart files that have had the same name."""

    path: Path
    created: float
    kind: str
    unmixing: UnmixingSettings
    still: bool


@dataclass(frozen=True, eq=False)
class Reading:
    course: Course
    timing: Timing
    wavelengths_nm: tuple[float | None, ...]
    spectral: str  # see `Layers.spectral`

    def values(self, absorber: str | None, wavelength: int, nm: float | None) -> np.ndarray | None:
        """Each frame's mean of that layer. Another scan may hold the wavelength at another place, or not at all."""
        if absorber:
            return self.course.mean.get(absorber)
        own = self.wavelengths_nm
        places = [index for index in (wavelength, *range(len(own))) if own[index : index + 1] == (nm,)]
        return self.course.mean[self.spectral][:, places[0]] if places else None


class Readings:
    """Every answer may be an exception, or None while it is being worked out."""

    def __init__(self, model: ViewModel, placing: Placing) -> None:
        self.background, self._model, self._placing = Background(), model, placing
        self._results: dict[int, tuple[int, tuple[Path, float] | None]] = {}  # by scan, with its revision
        self._result, self._layers = lru_cache(4)(self._open), lru_cache(4)(self._open_layers)

    def reading(self, source: Source, region: Region) -> Reading | Exception | None:
        return self.background.get((source, region.name), self._read, source, region)

    def profile(self, source: Source, line: Region, frame: int) -> Profile | Exception | None:
        return self.background.get((source, line.name, "profile"), self._profile, source, line, frame)

    def motion(self, source: Source) -> tuple[Motion, Timing] | Exception | None:
        return self.background.get((source.path, "motion"), self._motion, source.path, source.created)

    def series(self, scan: ScanSummary, source: Source, name: str) -> Iterator[tuple[Source, Region]]:
        """The region in each scan of its series. Another scan gives its keeper or its latest run, unless rejected."""
        for other, region in self._placing.series(scan, name):
            if other.id == scan.id:
                yield source, region
            elif not other.rejected and (found := self._standing_result(other)):
                yield replace(source, path=found[0], created=found[1]), region

    def _standing_result(self, scan: ScanSummary) -> tuple[Path, float] | None:
        if self._results.get(scan.id, (None,))[0] != scan.revision:
            run = self._model.standing_run(scan.id) if scan.run_id else None
            self._results[scan.id] = scan.revision, (run.result, run.created) if run and run.result else None
        return self._results[scan.id][1]

    def _open(self, path: Path, created: float, still: bool) -> Result:
        return self._result(path, created, False).still_average() if still else Result(path)

    def _open_layers(self, source: Source) -> Layers:
        return self._result(source.path, source.created, source.still).layers(source.kind, source.unmixing)

    def _read(self, source: Source, region: Region) -> Reading:
        result, layers = self._result(source.path, source.created, source.still), self._layers(source)
        return Reading(measure_course(layers, region), result.timing, result.wavelengths_nm, layers.spectral)

    def _profile(self, source: Source, line: Region, frame: int) -> Profile:
        return measure_profile(self._layers(source), line, frame)

    def _motion(self, path: Path, created: float) -> tuple[Motion, Timing]:
        result = self._result(path, created, False)
        return result.motion, result.timing
