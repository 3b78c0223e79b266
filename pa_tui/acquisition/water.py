"""The speed of sound in a water bath."""

import numpy as np

COLDEST, HOTTEST = 0, 95  # degrees Celsius, between which the polynomial holds
_POLYNOMIAL = np.polynomial.Polynomial([1402.385, 5.038813, -5.799136e-2, 3.287156e-4, -1.398845e-6, 2.78786e-9])


def speed_in_water(celsius: float) -> float:
    """In m/s, in pure water (Marczak, Journal of the Acoustical Society of America 102, 2776, 1997)."""
    return float(_POLYNOMIAL(celsius))
