"""Whether a cleaned image is better than the direct one, judged from the traces with no reference.

Each detector measures one line through the image's spectrum. Above the alias frequency the lines no longer touch, and
back-projection piles the weight of the gaps onto them: those are the streaks. So in each ring of the spectrum, with `d`
the direct image, `r` the unknown image of a dense array, `c` the cleaned image and `S` the energy of the streaks,

    <r, d> = |r|^2 = |d|^2 - S = R

The part of `r` along `d` is therefore known. Of the rest, which lies in the gaps, only the energy `G = R S / |d|^2` is.
With `F` the energy that the cleaner has put into the gaps, and `q` its correlation with what belongs there,

    |c - r|^2 = (<c, d> - R)^2 / |d|^2 + F + G - 2 q sqrt(F G)

`S` is measured by back-projecting the traces with random signs (`pipeline/verdict.py`). docs/scores.md has the rules in
words, and the images on which the limits below were chosen.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter

from pa_tui.metrics import Metrics, VerdictFigures

GAP_CORRELATION = 0.5  # q. Against dense scans, methods reach 0.2 to 0.7 on mice and 0.6 to 0.9 on phantoms.
# Where a ring is nearly all streaks, R is a small difference, and one draw of signs errs by more than that. So a ring
# that has up to this many times the energy of the scrambled image's ring counts as wholly undersampled.
CHANCE = 1.1
RING_WIDTH, BULK = 2, 4  # cycles across the image; what is coarser than BULK is not counted as structure
TAPER = 1 / 16  # of the width at each edge, so that the image's edges add nothing to its spectrum

LEAST_COHERENCE = 1.4  # noise gives 0.8 to 1.3, and phantoms under only 16 detectors 1.6 or more
MOST_ALTERED = 0.15  # a dense mouse differs by up to 0.10, and an unguarded ZS-A2A that halved faint tubes by 0.17
MOST_HARM = 0.005  # added error, over the image's energy. A smaller change cannot be seen.
LEAST_STREAKS = 0.015  # tubes give 0.003 under 256 elements, and 0.057 under 128
LEAST_VISIBILITY = 0.07  # a mouse gives up to 0.05 under 256 elements, and 0.09 or more under 128
LEAST_GAIN_DB = 1.0  # a fifth of the streaks' energy
MOST_INVENTED = 0.04  # the methods reach 0.01, and thresholding 0.05 or more
LEAST_EXPLAINED, ERASED = 0.7, 1 / 3  # the methods reach 0.77 or more
LEAST_FAINT = 0.4  # it reads low: a dense array's image gives 0.5 to 0.9, and erased vessels 0.25 or less
LEAST_BEYOND_SMOOTHING = 0.15  # blurs and median filters reach 0.12, and ZS-A2A on measured planes 0.23 or more


@dataclass(frozen=True, eq=False)
class Sample:
    """Some slices of some images, each as (slices, rows, columns), and the images' means along the slicing axis."""

    slices: np.ndarray
    neighbours: list[np.ndarray]  # in a volume, the sum of the slices on either side, at each of a few distances
    means: np.ndarray


@dataclass(frozen=True, eq=False)
class Scrambled:
    """The same slices from traces with random signs, in one or more draws. The object cancels, and streaks remain."""

    whole: np.ndarray
    streaks: np.ndarray  # filtered to the share of each frequency that the array undersamples
    alias_frequency: float  # cycles a voxel, below which no voxel has streaks


def judge(direct: Sample, clean: Sample, scrambled: Scrambled, faint: float) -> Metrics:
    if not direct.slices.any():
        return {"verdict": "same", "verdict_reason": "the direct image is empty"}
    figures = _measure(direct, clean, scrambled, faint)
    verdict, reason = _decide(figures)
    return {"verdict": verdict, "verdict_reason": reason, "verdict_figures": figures}


def _decide(figures: VerdictFigures) -> tuple[str, str]:
    streaks, gain_db, explained = figures["streaks"], figures["gain_db"], figures["explained"]
    left = 10 ** (-gain_db / 10)
    dense = streaks < LEAST_STREAKS or figures["visibility"] < LEAST_VISIBILITY
    # Where no streaks could be seen, nothing makes up for lost detail.
    erased = streaks >= LEAST_STREAKS and explained < (LEAST_EXPLAINED if dense else ERASED)
    rules = (
        (figures["coherence"] < LEAST_COHERENCE, "same", "nothing in the traces stands out from noise"),
        (figures["altered"] > MOST_ALTERED, "worse", f"alters well-sampled structure by {figures['altered']:.0%}"),
        (streaks * (left - 1) > MOST_HARM, "worse", "changes more than the streaks account for"),
        (erased, "worse", f"erases {1 - explained:.0%} of the detail in the traces"),
        (dense, "same", "the direct image has few streaks to remove"),
        (explained < LEAST_EXPLAINED, "same", f"fewer streaks, but {1 - explained:.0%} of the traces' detail is lost"),
        (figures["faint"] < LEAST_FAINT, "same", "fewer streaks, but faint vessels are dimmed too"),
        (gain_db < LEAST_GAIN_DB, "same", "removes few of the streaks"),
        (figures["invented"] > MOST_INVENTED, "same", "fewer streaks, but it adds what the traces do not show"),
        (figures["beyond_smoothing"] < LEAST_BEYOND_SMOOTHING, "same", "fewer streaks, but smoothing would do as much"),
    )
    better = "better", f"about {1 - left:.0%} less streak energy; still agrees with the traces"
    return next(((verdict, reason) for applies, verdict, reason in rules if applies), better)


def _measure(direct: Sample, clean: Sample, scrambled: Scrambled, faint: float) -> VerdictFigures:
    scale = np.abs(direct.slices).max()
    rows, columns = direct.slices.shape[1:]
    within, rings = np.modf(_frequencies(rows, columns) * np.sqrt(rows * columns) / RING_WIDTH)
    c, d, *neighbours = _spectrum(np.stack([clean.slices, direct.slices, *direct.neighbours]) / scale)
    products = _ring_products(np.stack([c, d, d * within.astype(np.float32), *neighbours]), rings)
    powers = _ring_products(_spectrum(np.stack([scrambled.whole, scrambled.streaks]) / scale), rings)
    tiny = 1e-12 * products[:, 1, 1].sum() + 1e-30
    cc, cd, dd = products[:, 0, 0], products[:, 0, 1], products[:, 1, 1] + tiny
    share = np.clip(powers[:, 1, 1] / (powers[:, 0, 0] + tiny), 1e-6, 0.999)
    streaks = share * np.minimum(dd, CHANCE * powers[:, 0, 0] * len(d) / len(scrambled.whole) + tiny)
    real = dd - streaks
    gaps, filled = real * streaks / dd, np.maximum(cc - cd**2 / dd, 0)
    error = (cd - real) ** 2 / dd + filled + gaps - 2 * GAP_CORRELATION * np.sqrt(filled * gaps)
    explained = np.clip(cd / real, 0, 1)

    # A blur only scales and tilts each ring, and mixes in neighbouring slices. `unlike` is what none of that can fit.
    along, gram = products[:, 0, 1:], products[:, 1:, 1:]
    unlike = np.maximum(cc - np.einsum("ri,rij,rj->r", along, np.linalg.pinv(gram, 1e-6), along), 0) / (cc + tiny)

    past_bulk = slice(2 * BULK // RING_WIDTH, None)  # a bright bulk leaks well past its own frequencies
    structure = direct.slices - uniform_filter(direct.slices, (1, rows // BULK + 1, columns // BULK + 1))
    fourth_direct, fourth_scrambled = (np.square(np.square(x / scale)).mean() for x in (direct.slices, scrambled.whole))
    return {
        "streaks": _ratio(streaks[past_bulk], dd[past_bulk]),
        "visibility": _ratio(np.median(np.abs(scrambled.streaks)), np.median(np.abs(structure))) ** 2,
        "gain_db": float(10 * np.log10(streaks.sum() / error.sum())),
        "explained": _ratio(explained * gaps, gaps),
        "faint": faint,
        "beyond_smoothing": _ratio(explained * np.minimum(unlike * dd, streaks), streaks),
        "invented": _ratio(np.maximum(np.sqrt(filled) - np.sqrt(gaps), 0) ** 2, streaks),
        "altered": _altered(direct.means / scale, clean.means / scale, scrambled.alias_frequency, dd.sum() / len(d)),
        "coherence": _ratio(fourth_direct, fourth_scrambled),
    }


def _ring_products(spectra: np.ndarray, rings: np.ndarray) -> np.ndarray:
    """(rings, n, n) inner products between n sets of slices, from their (n, slices, rows, columns) spectra."""
    numbers = rings.astype(int).ravel()
    by_ring = spectra.reshape(*spectra.shape[:2], -1).take(np.argsort(numbers, kind="stable"), -1).view(np.float32)
    parts = np.split(by_ring, 2 * np.bincount(numbers).cumsum()[:-1], -1)
    return np.array([np.einsum("isk,jsk->ij", part, part) for part in parts], float)


def _altered(direct: np.ndarray, clean: np.ndarray, alias_frequency: float, energy: float) -> float:
    """The relative change below the alias frequency. A volume's mean, unlike a slice, holds no finer waves there."""
    sampled = _frequencies(*direct.shape[1:]) < alias_frequency
    change, before = (np.abs(_spectrum(part)[:, sampled]) ** 2 for part in (clean - direct, direct))
    # A band-limited receiver hears next to nothing there, so a hundredth of a slice's `energy` is the least measure.
    return _ratio(change, np.maximum(before.sum(), energy * len(direct) / 100)) ** 0.5


def _spectrum(planes: np.ndarray) -> np.ndarray:
    rows, columns = map(_taper, planes.shape[-2:])
    return fft.rfft2(planes * (rows[:, None] * columns))


def _taper(count: int) -> np.ndarray:
    from_edge = 0.5 - np.abs((np.arange(count, dtype=np.float32) + 0.5) / count - 0.5)
    return np.sin(np.minimum(from_edge / TAPER, 1) * (np.pi / 2)) ** 2


def _frequencies(rows: int, columns: int) -> np.ndarray:
    return np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns))


def _ratio(parts: np.ndarray, whole: np.ndarray) -> float:
    return float(parts.sum()) / max(float(whole.sum()), 1e-30)
