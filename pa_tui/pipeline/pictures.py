"""Cleaning stacks of reconstructed pictures, as both papers' authors do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.errors import MethodError, SettingsError
from pa_tui.flags import MAY_INVENT, Flag
from pa_tui.methods.pat_adn.cleaner import RISK, PatAdn
from pa_tui.methods.zs_a2a.cleaner import TRAINING_SHARE, chosen_recipe
from pa_tui.methods.zs_a2a.fast import FastNetwork
from pa_tui.methods.zs_a2a.published import clean_each_slice
from pa_tui.pipeline.device import Device, run_on_device
from pa_tui.pipeline.reporter import Reporter
from pa_tui.progress import Report, Stage, Tick, part_of
from pa_tui.recon.memory import upload

LEAST_CORRELATION = 0.3  # of a subset's picture with the full one; half of the detectors give about 0.7
RINGS = 64  # per cycle per pixel, over which spectra are averaged
STREAK_WEIGHT = 4  # of 2, 4, 8 and 16, it gave the best PSNR on a measured mouse and tubes, and on simulated vessels
UNJUDGED = Flag("not_judged", "cleaned without traces, so there is no verdict: compare with the originals")
NO_SUBSETS = (
    "ZS-A2A learns from the same pictures reconstructed from two subsets of the detectors. Give those two stacks as "
    "well, or choose pat-adn, which needs none."
)


@dataclass(frozen=True, eq=False)
class Pictures:
    """float32 (pictures, rows, columns), both on the scale of the pictures that were given."""

    direct: np.ndarray = field(repr=False)
    clean: np.ndarray = field(repr=False)
    flags: tuple[Flag, ...]


def clean_pictures(full: np.ndarray, subsets: Sequence[np.ndarray], settings: Settings, report: Report) -> Pictures:
    """PAT-ADN if that is the method, and otherwise ZS-A2A, which needs two `subsets` shaped like `full`."""
    if settings.method not in ("auto", "zs-a2a", "pat-adn"):
        raise SettingsError(f"{settings.method} needs raw traces. Choose zs-a2a or pat-adn for pictures.")
    adn = PatAdn(settings) if settings.method == "pat-adn" else None
    if not adn and len(subsets) != 2:
        raise SettingsError(NO_SUBSETS)
    pair = None if adn else np.stack([_on_scale_of(full, subset) for subset in subsets])
    if pair is not None and np.ptp(full, axis=(1, 2)).any() and np.allclose(pair[0], pair[1], atol=1e-6 * np.ptp(full)):
        raise SettingsError("The two subsets' pictures are the same. Reconstruct each from its own random subset.")

    def attempt(device: Device) -> Pictures:
        reporter, direct = Reporter(report), upload(full, device.torch)
        with reporter.stage(Stage.CLEAN, 1):
            if adn:
                clean, flag = adn.clean_slices(direct, reporter.tick), Flag(MAY_INVENT, f"no array to check: {RISK}")
            else:
                assert pair is not None
                clean, flag = _zs_a2a(direct, upload(pair, device.torch), settings, reporter.tick), UNJUDGED
        if not clean.isfinite().all():
            raise MethodError("Cleaning gave values that are not finite. Try another method or seed.")
        cleaned = clean.cpu().numpy()
        if pair is not None and settings.zs_a2a.recipe == "fast":
            _restore_streakless(cleaned, full, pair)
        return Pictures(full, cleaned, (flag, *device.flags))

    return run_on_device(settings.device, attempt)


def _on_scale_of(full: np.ndarray, subset: np.ndarray) -> np.ndarray:
    """Undo the stretching of each picture when it was saved.

    A random subset's image is the full one on average, so the regression subset = a full + b gives the stretch.
    """
    if subset.shape != full.shape:
        raise SettingsError(f"The full stack is {full.shape} and a subset's {subset.shape}. Give the same slices.")
    means = [stack.mean((1, 2), keepdims=True) for stack in (full, subset)]
    first, second = full - means[0], subset - means[1]
    overlap, power, own = (
        np.einsum("nyx,nyx->n", a, b, dtype=float) for a, b in ((first, second), (first, first), (second, second))
    )
    if power.any() and np.median((overlap / np.sqrt(power * own).clip(1e-300))[power > 0]) < LEAST_CORRELATION:
        raise SettingsError("A subset's pictures do not resemble the full ones. Give the same slices, in one order.")
    gain = np.divide(power, overlap, out=np.zeros_like(power), where=overlap > 0).astype(np.float32)
    return second * gain[:, None, None] + means[0]


def _restore_streakless(clean: np.ndarray, full: np.ndarray, pair: np.ndarray) -> None:
    """Give back the wavelengths in which the subsets agree. It stands in for the alias guard, which needs the array.

    At each radial frequency, r = power(subset 1 - subset 2) / power(full), and exp(-(4 r)^2) of `full` is restored.
    """
    rings = (RINGS * np.hypot(np.fft.fftfreq(full.shape[1])[:, None], np.fft.rfftfreq(full.shape[2]))).astype(int)

    def power(picture: np.ndarray) -> np.ndarray:
        return np.bincount(rings.ravel(), np.abs(np.fft.rfft2(picture - picture.mean(dtype=float))).ravel() ** 2)

    for cleaned, picture, first, second in zip(clean, full, pair[0], pair[1], strict=True):
        streaks = np.minimum(power(first - second) / (power(picture) + 1e-100), 10)
        kept = np.exp(-((STREAK_WEIGHT * streaks) ** 2))[rings]
        cleaned += np.fft.irfft2(np.fft.rfft2(picture - cleaned) * kept, picture.shape)


def _zs_a2a(direct: Tensor, pair: Tensor, settings: Settings, tick: Tick) -> Tensor:
    recipe = chosen_recipe(settings)
    direct, pair = direct[:, None], pair[:, :, None]
    if settings.zs_a2a.recipe == "published":
        return clean_each_slice(direct, pair, recipe, settings.seed, tick)[:, 0]
    background = direct.flatten(1).median(1).values[:, None, None, None]  # grey, in signed pictures
    signed = direct - background
    if not signed.any():
        return direct[:, 0]
    network = FastNetwork(recipe, settings.seed, direct.device)
    network.train(signed, lambda number: pair[number] - background, part_of(tick, 0, TRAINING_SHARE))
    return (network.clean(signed, part_of(tick, TRAINING_SHARE, 1)) + background)[:, 0]
