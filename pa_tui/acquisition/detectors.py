"""Where the detectors are, and which channel recorded each."""

from math import radians

import numpy as np

from pa_tui.acquisition.account import Account
from pa_tui.acquisition.limits import check_plausible
from pa_tui.acquisition.model import Origin, Recording
from pa_tui.config.scan import ArraySettings, InputSettings
from pa_tui.errors import ScanError
from pa_tui.geometry import arrays
from pa_tui.geometry.layout import move_outwards
from pa_tui.geometry.surface import Surface


def mapped_channels(given: InputSettings, recorded: int) -> np.ndarray:
    """The file's channel for each element of the array."""
    for name in ("channel_map", "drop_channels"):
        if (highest := max(getattr(given, name) or (0,))) >= recorded:
            raise ScanError(f"input.{name} names channel {highest}, but its channels are 0 to {recorded - 1}.")
    return np.array(given.channel_map or range(recorded))


def kept_elements(given: InputSettings, channels: np.ndarray, recorded: int) -> np.ndarray:
    kept = np.arange(0, len(channels), min(given.keep_every, len(channels)))
    kept = kept[~np.isin(channels[kept], given.drop_channels)]
    if not len(kept):
        raise ScanError(f"input.drop_channels and input.keep_every leave none of its {recorded} channels.")
    return kept


def choose_positions(
    recording: Recording,
    array: ArraySettings,
    listed: np.ndarray | None,
    count: int,
    columns: int | None,
    account: Account,
) -> np.ndarray:
    """Those of a coordinates file (`listed`), else of array.shape, else the scan's own. `columns` are the data's."""
    own = recording.positions
    if listed is not None:
        positions, remedy = listed, "Check array.positions and array.unit"
    elif own is None or array.shape:
        if array.elements not in (None, count):
            raise ScanError(f"array.elements is {array.elements}, but it has {count} channels. Correct one of them.")
        positions, remedy = parametric(array, count, columns), "Check array.radius_mm or array.pitch_mm"
    else:
        positions, remedy = own, "Give the geometry with array.shape or array.positions"
    if positions.shape != (count, 3):
        raise ScanError(
            f"it has {count} channels, but the geometry is {' x '.join(map(str, positions.shape))}. "
            f"{remedy}, or set input.axes or input.channel_map."
        )
    if not np.isfinite(positions).all():
        raise ScanError(f"some detector coordinates are not finite. {remedy}.")
    if (farthest := np.abs(positions).max()) > 2:
        raise ScanError(f"detector coordinates of {farthest:g} m are implausible: is the unit wrong? {remedy}.")
    check_plausible("array's size", float(np.ptp(positions, axis=0).max()), remedy)
    account.origins["geometry"] = Origin.FILE if positions is own else Origin.SETTING
    if own is not None and (own.shape != positions.shape or not np.allclose(own, positions, atol=2e-5)):
        account.flag("overridden", "the geometry in the settings overrides the file's, which differs")
    return positions


def calibrated(positions: np.ndarray, surface: Surface, array: ArraySettings) -> np.ndarray:
    offset, (cosine, sine) = array.radius_offset_mm * 1e-3, np.multiply(array.ovality_mm, 1e-3)
    if not (offset or cosine or sine):
        return positions
    if surface.kind in ("line", "plane"):
        raise ScanError("a flat array has no radius. Remove array.radius_offset_mm and array.ovality_mm.")
    if offset - np.hypot(cosine, sine) <= -surface.radius:
        raise ScanError("array.radius_offset_mm and array.ovality_mm take away the whole radius. Give them in mm.")
    return move_outwards(positions, surface.centre, offset, (cosine, sine))


def parametric(array: ArraySettings, count: int, columns: int | None) -> np.ndarray:
    def length(name: str) -> float:
        if getattr(array, name) is None:
            raise ScanError(f'array.shape = "{array.shape}" needs a size. Set array.{name}.')
        return getattr(array, name) * 1e-3

    match array.shape:
        case "sphere":
            return arrays.sphere(count, length("radius_mm"))
        case "bowl":
            return arrays.bowl(count, length("radius_mm"))
        case "linear":
            return arrays.linear(count, length("pitch_mm"))
        case "planar":
            columns = array.columns or columns
            if not columns or count % columns:
                raise ScanError(f"a planar array needs its row length. Set array.columns to a divisor of {count}.")
            step = length("step_mm" if array.step_mm else "pitch_mm")
            return arrays.planar(columns, count // columns, length("pitch_mm"), step)
    return arrays.arc(count, length("radius_mm"), radians(array.start_deg or 0), radians(_step_deg(array, count)))


def _step_deg(array: ArraySettings, count: int) -> float:
    if array.step_deg is not None:
        return array.step_deg
    if array.span_deg is not None:
        return array.span_deg / max(count - 1, 1)
    if array.shape == "arc":
        raise ScanError('array.shape = "arc" needs its extent. Set array.span_deg or array.step_deg.')
    return 360 / count
