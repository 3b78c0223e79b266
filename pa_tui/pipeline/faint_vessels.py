"""Whether a cleaned volume has kept the faint vessels that lie under the streaks of its bright ones.

They hold little energy, and the direct image hides them, so the rest of the verdict would not notice their loss. Here
the sound of the bright voxels is subtracted from the traces, with the pulse fitted by least squares at each frequency,
and most streaks go with it. What then stands out in the back-projection, away from those voxels, is real.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from pa_tui.geometry.layout import Layout
from pa_tui.pipeline.slices import Slices
from pa_tui.recon.memory import upload
from pa_tui.recon.project import Projector

BRIGHT = 0.15  # of the peak
MOST_BRIGHT = 0.05  # of the voxels. With more the volume is not sparse, and its faint parts do count by their energy.
WIDTH, REACH = 1.5, 4  # voxels, of a blur that lifts vessels out of the streaks that remain. 1 finds a third fewer.
CLEARANCE, SURROUNDINGS = 2, 31  # voxels: from a bright one, and over which the streaks' strength is measured
STANDS_OUT = 4  # standard deviations. By chance, about ten of the sampled voxels do.
FEWEST = 20  # voxels, beyond three times as many as stand out by chance


def share_kept(clean: Tensor, traces: Tensor, layout: Layout, signs: Tensor, slices: Slices) -> float:
    """The share of their amplitude that the (z, y, x) image keeps in those slices, or 1 if none is found."""
    level = BRIGHT * clean.max()
    bright = ((clean > level) | (clean < -level)).nonzero()
    if not 0 < len(bright) < MOST_BRIGHT * layout.grid.size:
        return 1.0
    rest = _without(bright, clean[bright.unbind(1)], traces, layout)
    image, scrambled = slices.backproject(torch.stack([rest, rest * signs]), layout)

    shifts = np.arange(-REACH, REACH + 1)
    around = slices.take(clean, shifts)
    near = (np.abs(around[np.abs(shifts) <= CLEARANCE]) > float(level)).any(0)
    clear = ~ndimage.maximum_filter(near, 2 * CLEARANCE + 1, axes=(1, 2))
    variance = ndimage.uniform_filter(scrambled.astype(float) ** 2, SURROUNDINGS, axes=(1, 2))
    limit = STANDS_OUT * np.sqrt(variance.clip(0))
    found = clear & (image > limit)
    if found.sum() < FEWEST + 3 * (clear & (np.abs(scrambled) > limit)).sum():
        return 1.0
    across = np.average(around, 0, np.exp(-((shifts / WIDTH) ** 2) / 2).astype(np.float32))
    return float(ndimage.gaussian_filter(across, WIDTH, axes=(1, 2))[found].sum() / image[found].sum())


def _without(voxels: Tensor, amplitudes: Tensor, traces: Tensor, layout: Layout) -> Tensor:
    """The (detectors, samples) less the sound of those (n, 3) voxels, and smoothed so that their image is blurred."""
    (positions, axes), samples, device = layout.in_samples(), traces.shape[1], traces.device
    # Two spare samples at each end take the sound that falls outside the record.
    detectors = np.c_[positions, np.full(layout.detectors, layout.first_sample - 2)].astype(np.float32)
    points = torch.stack([upload(axes[k].astype(np.float32), device)[voxels[:, 2 - k]] for k in range(3)])
    unit_amplitudes = (amplitudes / amplitudes.max())[None].to(torch.complex64)
    sound = Projector(upload(detectors, device), 1.0, samples + 4).project(points, unit_amplitudes)[0].real[:, 2:-2]

    heard, drawn = torch.fft.rfft(traces), torch.fft.rfft(sound)
    power = drawn.abs().square().sum(0)
    pulse = (heard * drawn.conj()).sum(0) / (power + 1e-6 * power.max() + 1e-30)
    frequency = np.fft.rfftfreq(samples, layout.speed_of_sound / layout.sampling_rate / layout.grid.spacing)
    blur = upload(np.exp(-2 * (np.pi * WIDTH * frequency) ** 2).astype(np.float32), device)
    return torch.fft.irfft((heard - pulse * drawn) * blur, samples)
