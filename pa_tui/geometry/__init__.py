"""Where detectors and voxels are. Nothing here imports torch."""
