"""Zero-Shot Artifact2Artifact: learn the artifacts from how they differ between two random subsets of detectors."""
