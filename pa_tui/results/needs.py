"""The disk and memory that a run needs, worked out from its scan's header."""

import resource
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import prod
from os import sysconf
from pathlib import Path
from typing import Self

from pa_tui.acquisition import Acquisition
from pa_tui.config import Settings
from pa_tui.errors import NoRoomError, TooLargeError
from pa_tui.methods.registry import METHODS

VALUE_BYTES = 4
# The fewest copies that are held at once, so that nothing which fits is refused.
FRAME_COPIES = 2  # raw and filtered
DIRECT_COPIES, CLEANING_COPIES = 2, 4  # sums and weights; or the direct image, two to work on, and the cleaned one
GRID_REMEDY = "Raise grid.spacing_mm or narrow grid.fov_mm"
NO_ROOM_YET = "has room for"  # in the message of a `NoRoomError`


@dataclass(frozen=True)
class Needs:
    name: str  # of the scan
    shape: str  # of its images, in words
    disk: int  # bytes
    image_memory: int
    frame_memory: int

    @classmethod
    def of(cls, acquisition: Acquisition, settings: Settings) -> Self:
        grid, cleans = acquisition.layout.grid, METHODS[settings.method].cleaner is not None
        wavelengths = len(acquisition.wavelengths_nm)
        images = acquisition.frames * wavelengths
        projections = 0 if grid.is_plane else sum(grid.size // length for length in grid.shape)
        cleaned_volume = cleans and (grid.is_plane or settings.zs_a2a.target == "volume")
        return cls(
            acquisition.source.name,
            f"{images:,} image{'s' * (images > 1)} of {' x '.join(map(str, grid.shape[::-1]))} voxels",
            VALUE_BYTES * images * (grid.size * (1 + cleaned_volume) + projections * (1 + cleans)),
            VALUE_BYTES * grid.size * (CLEANING_COPIES if cleans else DIRECT_COPIES),
            VALUE_BYTES * FRAME_COPIES * prod((wavelengths, acquisition.layout.detectors, acquisition.samples)),
        )

    @property
    def memory(self) -> int:
        return self.image_memory + self.frame_memory

    @property
    def memory_remedy(self) -> str:
        return GRID_REMEDY + ", or raise input.keep_every" * (self.frame_memory > self.image_memory)

    def check_memory(self) -> None:
        if self.memory > (limit := memory_limit()):
            needs = f"{self.shape} needs at least {size_text(self.memory)} of memory"
            raise TooLargeError(f"{self.name}: {needs}, and there is {size_text(limit)}. {self.memory_remedy}.")

    @contextmanager
    def explaining_lack_of_memory(self) -> Iterator[None]:
        """Refuse at once what cannot fit, and say the same if memory runs out all the same."""
        self.check_memory()
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):  # torch has no type for it
                raise
            raise TooLargeError(f"{self.name}: memory ran out for {self.shape}. {self.memory_remedy}.") from None

    def check_can_ever_fit(self, out: Path, keep_free: float = 0) -> None:
        """On this machine, and on that results folder's disk even if it were empty."""
        self.check_memory()
        total = _disk_usage(out).total
        if keep_free < total < self.disk + keep_free:  # a disk below the reserve is at fault itself
            holds = f"the disk of {out} holds {size_text(total - keep_free)}"
            remedy = f"{GRID_REMEDY}, raise input.average_frames, or choose another --out"
            raise TooLargeError(f"{self.name}: {self.shape} would take {size_text(self.disk)}, and {holds}. {remedy}.")

    def check_fits_now(self, out: Path, keep_free: float = 0) -> None:
        if self.disk > (room := max(0, _disk_usage(out).free - keep_free)):
            raise NoRoomError(
                f"{self.name}: {self.shape} would take {size_text(self.disk)}, and {out} {NO_ROOM_YET} "
                f"{size_text(room)}. Free some space, or raise grid.spacing_mm."
            )


def memory_limit() -> int:
    """The machine's memory, or less where a control group or `ulimit -v` allows less."""
    limits = [sysconf("SC_PHYS_PAGES") * sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # "max" where there is no limit
                limits.append(int(("/sys/fs/cgroup" / group / "memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def size_text(count: float) -> str:
    unit, name = next(((unit, name) for unit, name in ((1e12, "TB"), (1e9, "GB")) if count >= unit), (1e6, "MB"))
    return f"{count / unit:.{3 if count < 999 * unit else 6}g} {name}"


def _disk_usage(out: Path) -> "shutil._ntuple_diskusage":
    return shutil.disk_usage(next(path for path in (out.absolute(), *out.absolute().parents) if path.exists()))
