"""The places where a source can be, and the traces that sources at some of them leave.

The spectrum of detector d's analytic trace is pulse(f) x sum over j of s_j exp(-2 pi i f delay_dj). Spectra are
(channels, detectors, band.size), and amplitudes s are (channels, points). The transpose of that map is the "pull".
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import ceil, prod

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.evidence import gaussian_blur
from pa_tui.recon.memory import piece
from pa_tui.recon.project import Projector

SURROUND = 1.6  # the lattice's area or volume over the grid's: what lies just outside streaks into the image
MOST_KEPT = 0.4  # of the lattice, that a model holds; more adds time and no quality
PLANE_POOL, VOLUME_POOL = 1.75, 0.8  # steps over which points share their evidence; with fewer, it follows the streaks
OVERSAMPLING = 5  # samples to the shortest wave: linear interpolation then errs by about 2 % in mid-band
PAIRS_AT_ONCE = {"cpu": 1 << 27, "cuda": 1 << 34}  # of a point and a detector, between pauses


class Lattice:
    """Its step is half the band's shortest wave. Long computations call `pause` often, so a run can be cancelled."""

    def __init__(self, band: Band, pause: Callable[[], None]) -> None:
        grid, self._device, self._pause = band.layout.grid, band.window.device, pause
        self.dimensions, self._step = max(1, sum(n > 1 for n in grid.shape)), 1 / (2 * band.top)
        steps = grid.steps[::-1] / grid.spacing * band.voxel * SURROUND ** (1 / self.dimensions) / self._step
        self._counts = [ceil(n * step) if n > 1 else 1 for n, step in zip(grid.shape, steps, strict=True)]
        self.size, samples = prod(self._counts), next_fast_len(OVERSAMPLING * band.size)
        self.most = ceil(MOST_KEPT * self.size)
        self.projector = Projector(band.segments.detectors, samples / band.length, samples)
        droop = torch.sinc(torch.arange(band.size, device=self._device) / samples).square()  # of linear interpolation
        self.flat_pulse = band.shape / droop / band.size**0.5  # a point's, if it had the spectrum of the traces

    def largest(self, values: Tensor, count: int, pulse: Tensor) -> "Points":
        """The points with the largest values, in order: neighbouring points read neighbouring samples."""
        return self.points(values.topk(count, sorted=False).indices.sort().values, pulse)

    def points(self, indices: Tensor, pulse: Tensor) -> "Points":
        return Points(self, indices, self._places(indices), pulse)

    def pulls(self, spectra: Tensor, pulse: Tensor, *, real: bool = False) -> Iterator[Tensor]:
        """The pull on every point of the lattice, a part at a time."""
        tables = self.tables(spectra, pulse, real)
        for part in self.pieces(self.size, max(tables.shape[1], 128) * ceil(len(spectra) / 2)):
            indices = torch.arange(part.start, part.stop, device=self._device)
            yield self.projector.transpose(self._places(indices), tables)

    def blur(self, width: float) -> Callable[[Tensor], Tensor]:
        """A Gaussian blur, by that many steps, of a value at each point."""
        matrices = [gaussian_blur(torch.arange(n, device=self._device), width) for n in self._counts]

        def blurred(values: Tensor) -> Tensor:
            values = values.view(self._counts)
            for matrix in matrices:
                self._pause()
                values = torch.tensordot(values, matrix, ([0], [0]))  # the axis goes last: three turns restore all
            return values.flatten()

        return blurred

    def tables(self, spectra: Tensor, pulse: Tensor, real: bool) -> Tensor:
        tables = ifft(spectra * pulse.conj(), self.projector.samples, norm="forward")
        return tables.real if real else tables

    def pieces(self, count: int, pairs_each: int) -> Iterator[slice]:
        size = max(1, piece(PAIRS_AT_ONCE[self._device.type]) // pairs_each)
        for start in range(0, count, size):
            self._pause()
            yield slice(start, min(start + size, count))

    def _places(self, indices: Tensor) -> Tensor:
        deep, down, across = self._counts
        rows = indices // across
        places = indices % across - (across - 1) / 2, rows % down - (down - 1) / 2, rows // down - (deep - 1) / 2
        return torch.stack(places) * self._step


@dataclass(frozen=True)
class Points:
    """Some points of a lattice, and the spectrum of the pulse that each emits."""

    lattice: Lattice
    indices: Tensor
    places: Tensor  # (3, points)
    pulse: Tensor

    def sound(self, amplitudes: Tensor, detectors: Tensor | None = None) -> Tensor:
        """The spectra at the scan's own detectors, or at these rows of another array's `Segments`."""
        projector = self.lattice.projector
        if detectors is not None:
            projector = replace(projector, detectors=detectors)
        pairs = max(len(self.indices), 16 * projector.samples) * ceil(len(amplitudes) / 2)
        parts = [
            fft(projector.select(rows).project(self.places, amplitudes))[..., : len(self.pulse)] * self.pulse
            for rows in self.lattice.pieces(len(projector.detectors), pairs)
        ]
        return _joined(parts)

    def pull(self, spectra: Tensor, *, real: bool = False) -> Tensor:
        """Its real part alone, which is all that moves a real source, takes less time."""
        tables, projector = self.lattice.tables(spectra, self.pulse, real), self.lattice.projector
        parts = self.lattice.pieces(len(self.indices), tables.shape[1] * ceil(len(spectra) / 2))
        return _joined([projector.transpose(self.places[:, part].contiguous(), tables) for part in parts])


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
