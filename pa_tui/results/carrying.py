"""The regions that new scans take over, kept in the results folder so that it works with no viewer attached."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pa_tui.analysis.regions import Region
from pa_tui.errors import PaTuiError
from pa_tui.files import write_whole
from pa_tui.geometry.grid import Grid

CARRIED = ".pa-tui-carried-regions.json"


class Carried(BaseModel, frozen=True):
    regions: tuple[Region, ...] = ()
    since: float = 0  # scans whose files are older, such as a backlog's, are of another experiment

    def for_scan(self, written: float, grid: Grid) -> tuple[Region, ...]:
        return tuple(region for region in self.regions if written >= self.since and region.fits(grid))


def read_carried(out: Path) -> Carried:
    """A file that cannot be read carries nothing. It must not cost a scan its result."""
    try:
        return Carried.model_validate_json((out / CARRIED).read_bytes())
    except (OSError, ValidationError, PaTuiError):
        return Carried()


def carry(out: Path, regions: Sequence[Region], since: float) -> None:
    """With no regions, the carrying stops."""
    write_whole(out / CARRIED, Carried(regions=tuple(regions), since=since).model_dump_json())
