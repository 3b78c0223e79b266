"""Simulated scans, for demonstrations, tests and training."""

from pa_tui.simulate.phantoms import Phantom
from pa_tui.simulate.scans import Scene, make_phantom, write_ipasc, write_scan
from pa_tui.simulate.waves import pressure

__all__ = ["Phantom", "Scene", "make_phantom", "pressure", "write_ipasc", "write_scan"]
