"""For tests that compare a GPU's images with the CPU's."""

import json

import h5py
import numpy as np

BRIEF = {"zs_a2a.steps": 10, "peel.rounds": 1, "pat_adn.checkpoint": "ring16-demo"}
"""Settings under which every method does a little of each thing that it does."""


def device_of(result):
    with h5py.File(result.path) as file:
        return json.loads(file.attrs["details"])["device"]


def difference(found, expected):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
