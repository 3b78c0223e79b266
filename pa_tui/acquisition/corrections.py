"""What must be divided out of the raw samples: pulse energies, amplifier gains and the impulse response."""

import numpy as np

from pa_tui.acquisition.account import Account
from pa_tui.acquisition.model import Recording
from pa_tui.config.scan import SignalSettings
from pa_tui.errors import ScanError


def pulse_factors(recording: Recording, signal: SignalSettings, shape: tuple[int, int], account: Account) -> np.ndarray:
    """One over the energy of each pulse, as (frames, wavelengths)."""
    energy = recording.energy
    if signal.pulse_energies:
        energy = per_pulse(np.array(signal.pulse_energies), *shape)
        if energy.size != shape[0] * shape[1]:
            raise ScanError(
                f"signal.pulse_energies has {energy.size} values, for {shape[0]} frames of {shape[1]} wavelengths. "
                "Give one for each wavelength, each frame or each pulse."
            )
        if recording.energy is not None and is_valid(recording.energy).any():
            account.flag("overridden", "signal.pulse_energies overrides the file's energies")
    if energy is None or not np.nan_to_num(energy).any():
        return np.broadcast_to(np.float32(1), shape)
    if energy.size != shape[0] * shape[1] or not is_valid(energy).any():
        account.flag("energy_invalid", "the file's pulse energies are invalid, so amplitudes are not corrected")
        return np.broadcast_to(np.float32(1), shape)
    if invalid := int((~is_valid(energy)).sum()):
        account.flag("energy_invalid", f"{invalid} of {energy.size} pulse energies invalid: estimated from the others")
    return (1 / _filled(energy.reshape(shape))).astype(np.float32)


def per_pulse(values: np.ndarray, frames: int, wavelengths: int) -> np.ndarray:
    """Values for each wavelength or each frame, repeated to (frames, wavelengths). Others are returned as they are."""
    if values.size in (1, wavelengths):
        return np.broadcast_to(values.ravel(), (frames, wavelengths))
    return values.reshape(-1, 1).repeat(wavelengths, 1) if values.size == frames else values


def is_valid(factors: np.ndarray) -> np.ndarray:
    return (factors > 1e-12) & (factors < 1e12)


def _filled(energy: np.ndarray) -> np.ndarray:
    """An invalid energy becomes the median at its wavelength, or else is interpolated between wavelengths."""
    valid = is_valid(energy)
    known = np.flatnonzero(valid.any(0))
    medians = [np.median(energy[valid[:, column], column]) for column in known]
    return np.where(valid, energy, np.interp(np.arange(energy.shape[1]), known, medians))


def gain_factors(
    recording: Recording, signal: SignalSettings, channels: int, samples: int, account: Account
) -> tuple[np.ndarray, np.ndarray | None]:
    """One over the gain of each recorded channel, and one over the gain at each sample if that varies."""

    def inverse(name: str, gains: np.ndarray | None, count: int) -> np.ndarray:
        if gains is None or not signal.undo_gains or not np.nan_to_num(gains).any():
            return np.ones(count, np.float32)
        if gains.size not in (1, count) or not (is_valid(np.abs(gains)) | (gains == 0)).all():
            account.flag("gain_invalid", f"the file's {name} does not fit its data, and is not corrected")
            return np.ones(count, np.float32)
        # A gain of zero left nothing to restore.
        return np.broadcast_to(1 / np.where(gains == 0, 1, gains).ravel(), count).astype(np.float32)

    overall = inverse("overall gain", recording.overall_gain, 1)
    by_sample = inverse("time gain", recording.time_gain, samples)
    by_channel = overall * inverse("element gain", recording.element_gain, channels)
    return by_channel, None if (by_sample == 1).all() else by_sample


def impulse_response(recording: Recording, signal: SignalSettings, account: Account) -> np.ndarray | None:
    """The response to deconvolve. A constant one is a writer's placeholder."""
    response = recording.impulse_response
    if response is None or not signal.deconvolve or not response.size or np.ptp(response) == 0:
        return None
    if response.size != max(response.shape) or not (np.abs(response) < 1e12).all():
        account.flag("response_invalid", "the file's impulse response is invalid, and is not deconvolved")
        return None
    return response.ravel()
