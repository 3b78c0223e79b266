"""The regions that new scans take over, kept in the results folder so that it works with no viewer attached."""

import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pa_tui.acquisition import Stamp
from pa_tui.analysis.regions import Region
from pa_tui.errors import PaTuiError
from pa_tui.files import write_whole
from pa_tui.geometry.grid import Grid

CARRIED = ".pa-tui-carried-regions.json"


class Carried(BaseModel, frozen=True):
    regions: tuple[Region, ...] = ()
    since: float = 0  # the date of the file of the scan that they come from
    asked: float = 0  # when the carrying began

    def for_scan(self, stamp: Stamp, grid: Grid) -> tuple[Region, ...]:
        """A file that is older and was there already, such as one of a backlog, is of another experiment."""
        is_later = stamp.modified / 1e9 >= self.since or stamp.touched / 1e9 >= self.asked
        return tuple(region for region in self.regions if is_later and region.fits(grid))


def read_carried(out: Path) -> Carried:
    """A file that cannot be read carries nothing. It must not cost a scan its result."""
    try:
        return Carried.model_validate_json((out / CARRIED).read_bytes())
    except (OSError, ValidationError, PaTuiError):
        return Carried()


def carry(out: Path, regions: Sequence[Region], since: float) -> None:
    """With no regions, the carrying stops."""
    write_whole(out / CARRIED, Carried(regions=tuple(regions), since=since, asked=time.time()).model_dump_json())
