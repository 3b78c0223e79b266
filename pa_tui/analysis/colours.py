"""How sO2 is drawn over the anatomy, on screen and in reports."""

from functools import cache

import numpy as np

# From 0 to 1. It avoids green and grey, so that colour-blind readers can follow it and tell it from the anatomy.
SO2_COLOURS = ((44, 75, 216), (63, 155, 232), (159, 216, 239), (255, 230, 128), (251, 141, 61), (224, 30, 30))
LEAST_SO2_SPAN = 10  # per cent, of a chart's axis: on a narrower one, noise looks like a trend
HUES, SHADES = 101, 256
DIMMEST = 0.45  # of a colour's brightness, where the anatomy is black. Any darker, and orange reads as red


def over_anatomy(brightness: np.ndarray, saturation: np.ndarray) -> np.ndarray:
    """(..., 3) from 0 to 255. sO2 gives the hue and the anatomy, from 0 to 1, the brightness. NaN stays grey."""
    hue = np.nan_to_num(saturation * (HUES - 1) + 0.5, copy=False, nan=HUES).astype(np.intp)
    return _table().take(hue * SHADES + (brightness * (SHADES - 1) + 0.5).astype(np.intp), 0)


@cache
def _table() -> np.ndarray:
    """Every shade of each hue, and last of grey."""
    stops, shades = np.linspace(0, len(SO2_COLOURS) - 1, HUES), np.linspace(0, 1, SHADES)[:, None]
    hues = np.transpose([np.interp(stops, range(len(SO2_COLOURS)), channel) for channel in np.transpose(SO2_COLOURS)])
    table = np.vstack([*(hues[:, None] * (DIMMEST + (1 - DIMMEST) * shades)), np.full(3, 255) * shades])
    return np.rint(table).astype(np.uint8)
