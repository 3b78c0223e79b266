"""Zero-Shot Artifact2Artifact: learn the artifacts from how they differ between two random subsets of detectors."""

from pa_tui.methods.zs_a2a.cleaner import ZsA2a

__all__ = ["ZsA2a"]
