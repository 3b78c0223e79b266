"""Linear spectral unmixing.

A voxel's value at the wavelength w is taken for the sum over absorbers a of spectrum_a(w) x amount_a. The amounts are
the least-squares answer, the pseudo-inverse of the spectra times the values. Then THb = Hb + HbO2, and
sO2 = HbO2 / THb. The light that reaches a voxel is taken to be the same at every wavelength, which is less true the
deeper it lies.
"""

from collections.abc import Sequence

import numpy as np

from pa_tui.analysis.spectra import HB, HBO2, SAME_NM, SO2, THB, load_spectra
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.errors import AnalysisError

CAUTION = "fluence not corrected"
# The most by which unmixing may magnify noise: one over the sine of the angle between a spectrum and all that the
# others can imitate. Hb and HbO2 give 1.6 at 750 and 850 nm, 2.7 at 700 and 730, and 17 at 800 and 810.
MOST_MAGNIFICATION = 15
PEAK_QUANTILE = 0.9995  # a few hot pixels must not mask the rest
NOISE_DEVIATIONS = 4  # about 3 voxels in 100,000 of pure noise pass
SAMPLED_VOXELS = 1 << 15


class Unmixer:
    """For images at these wavelengths. It raises `AnalysisError` if they cannot separate the spectra."""

    def __init__(self, wavelengths_nm: Sequence[float | None], settings: UnmixingSettings) -> None:
        spectra = load_spectra(settings.spectra)
        known = [nm for nm in wavelengths_nm if nm]
        if len(known) < len(wavelengths_nm) > 1:
            raise AnalysisError("its wavelengths are not known. Set signal.wavelengths_nm, and reprocess the scan.")
        self._used = _chosen(known, settings.wavelengths_nm)
        self.wavelengths_nm = [known[index] for index in self._used]
        names, distinct = [spectrum.name for spectrum in spectra], sorted(set(self.wavelengths_nm))
        if len(distinct) < len(names):
            raise AnalysisError(
                f"{_listed(names)} take {len(names)} wavelengths to unmix, and there "
                f"{'is one' if len(distinct) < 2 else f'are {len(distinct)}'}. Scan at more wavelengths"
                f"{', or unmix fewer spectra' * (len(names) > 2)}."
            )
        mixing = np.array([spectrum.at(self.wavelengths_nm) for spectrum in spectra]).T
        lengths = np.linalg.norm(mixing, axis=0).clip(1e-300)  # so that the spectra's units do not matter
        left, singular, right = np.linalg.svd(mixing / lengths, full_matrices=False)
        inverse = right.T / singular.clip(1e-9) @ left.T
        magnification = np.linalg.norm(inverse, axis=1)
        if alike := [name for name, each in zip(names, magnification, strict=True) if each > MOST_MAGNIFICATION]:
            raise AnalysisError(
                f"{_listed([f'{nm:g}' for nm in distinct])} nm cannot separate {_listed(alike)}"
                f"{' from the other spectra' * (len(alike) == 1)}. Scan at wavelengths where the spectra differ more, "
                f"such as 750 and 850 nm for Hb and HbO2{', or unmix fewer spectra' * (len(names) > 2)}."
            )
        inverse /= lengths[:, None]
        self._matrix = np.vstack([inverse[:2], inverse[:2].sum(0), inverse[2:]]).astype(np.float32)
        self.names = (HB, HBO2, THB, SO2, *names[2:])

    def amounts(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Every layer but sO2, as (frames, ...), from (frames, wavelengths, ...). A missed pulse gives NaN."""
        used = images if len(self._used) == images.shape[1] else images[:, self._used]
        rows = used.reshape(*used.shape[:2], -1)
        amounts = self._matrix @ rows
        if not rows[..., rows.shape[2] // 2].all():  # a quick look first
            lit = np.asarray(rows.any(2))
            amounts[lit.any(1) & ~lit.all(1)] = np.nan
        names = (name for name in self.names if name != SO2)
        return {name: amounts[:, row].reshape(len(used), *used.shape[2:]) for row, name in enumerate(names)}

    def unmix(self, images: np.ndarray, weakest: float) -> dict[str, np.ndarray]:
        """Every layer. sO2 runs from 0 to 1, and is NaN where THb is no more than `weakest`."""
        layers = self.amounts(images)
        with np.errstate(all="ignore"):
            # Dividing by the mask, 0 or 1, gives the NaN without a branch for each voxel.
            strong = (layers[THB] > weakest).astype(np.float32)
            saturation = np.divide(layers[HBO2], layers[THB])
            np.clip(saturation, 0, 1, out=saturation)
            saturation *= np.divide(strong, strong, out=strong)
        layers[SO2] = saturation
        return {name: layers[name] for name in self.names}


def weakest_signal(total: np.ndarray, signed: np.ndarray, share: float) -> float:
    """The THb up to which sO2 is masked, from a (z, y, x) of it. `signed` differs only where that is an envelope.

    It lies `share` of the way from the background to the peak, and above the noise. Both come from the lower quartile.
    Absorption is never negative, so a quartile below zero measures noise and streaks. One above zero means that low
    frequencies lift the whole plane, and is its background, up to half of the peak.
    """
    peak = float(np.quantile(total.max(int(np.argmin(total.shape))), PEAK_QUANTILE))
    step = total.size // SAMPLED_VOXELS | 1
    background = float(np.clip(np.quantile(total.ravel()[::step], 0.25), 0, max(peak, 0) / 2))
    noise = -float(np.quantile(signed.ravel()[::step], 0.25)) / 0.674  # a normal distribution's, in deviations
    return max(background + share * (peak - background), NOISE_DEVIATIONS * noise, 0)


def _chosen(held: Sequence[float], wanted: Sequence[float] | None) -> list[int]:
    for nm in wanted or ():
        if not any(abs(nm - own) <= SAME_NM for own in held):
            raise AnalysisError(
                f"unmixing.wavelengths_nm asks for {nm:g} nm, but the scan has "
                f"{_listed([f'{own:g}' for own in held]) or 'no known wavelength'}. Correct the list."
            )
    return [index for index, own in enumerate(held) if any(abs(nm - own) <= SAME_NM for nm in wanted or [own])]


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
