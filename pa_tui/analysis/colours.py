"""How sO2 is drawn over the anatomy, on screen and in reports."""

import numpy as np

# From 0 to 1. It avoids green and grey, so that colour-blind readers can follow it and tell it from the anatomy.
SO2_COLOURS = ((44, 75, 216), (63, 155, 232), (159, 216, 239), (255, 230, 128), (251, 141, 61), (224, 30, 30))
DIMMEST = 0.45  # of a colour's brightness, where the anatomy is black. Any darker, and orange reads as red


def over_anatomy(brightness: np.ndarray, saturation: np.ndarray) -> np.ndarray:
    """(..., 3) from 0 to 255. sO2 gives the hue and the anatomy, from 0 to 1, the brightness. NaN stays grey."""
    stops = np.linspace(0, len(SO2_COLOURS) - 1, 255)
    hues = np.array([np.interp(stops, range(len(SO2_COLOURS)), channel) for channel in np.transpose(SO2_COLOURS)])
    masked = np.isnan(saturation)
    table = np.vstack([hues.T, [255, 255, 255]]).astype(np.float32)
    colours = table[np.where(masked, 255, saturation * 254 + 0.5).astype(np.uint8)]
    shade = np.where(masked, brightness, DIMMEST + (1 - DIMMEST) * brightness).astype(np.float32)
    return (colours * shade[..., None] + 0.5).astype(np.uint8)
