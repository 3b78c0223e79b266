"""Times one peer on one case, in a process of its own: Taichi and JAX each bring an LLVM and a GPU runtime.

python peer_process.py gapat|patato|patato-unmix cpu|cuda:N CASE.npz ANSWER.npz
"""

import os
import sys
import time

import numpy as np


def fastest(call, repeats):
    """Seconds of the best of a few calls after one to warm up, and what the call returns."""
    answer, times = call(), []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def gapat(case, device):
    """It filters as it goes. Every call starts Taichi anew, so that share is measured on one voxel and taken off."""
    os.environ["TI_ENABLE_FALLBACK"] = "0"  # or a GPU that it cannot use is silently the CPU
    from gapat.algorithms import recon

    spacing, kind = float(case["spacing"]), "cpu" if device == "cpu" else "gpu"
    traces, positions, normals = (case[name].astype(np.float32) for name in ("raw", "positions", "normals"))

    def call(counts):
        ranges = [[-(count - 1) / 2 * spacing, (count + 1) / 2 * spacing] for count in counts]
        physics = float(case["speed"]), float(case["rate"])
        number = int(device.partition(":")[2] or 0)
        return recon(
            traces[0], positions, normals, *ranges, spacing, *physics, method="ubp", device=kind, device_no=number
        )

    seconds, image = fastest(lambda: call(case["counts"].tolist()), 2)
    start_up, _ = fastest(lambda: call([1, 1, 1]), 2)
    return max(seconds - start_up, 1e-6), image.T


def patato(case, device):
    """From filtered traces on the device to images on the device, in whichever of two batch sizes is faster."""
    os.environ |= {"JAX_PLATFORMS": device.partition(":")[0], "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    import jax
    from patato.recon import ReferenceBackprojection

    target = jax.devices()[int(device.partition(":")[2] or 0)]
    traces, positions = (jax.device_put(case[name], target) for name in ("filtered", "positions"))
    counts = case["counts"].tolist()
    fov = [(count - 1) * float(case["spacing"]) for count in counts]
    algorithm = ReferenceBackprojection(counts, fov)

    def image(batch):
        return algorithm.reconstruct(batch, float(case["rate"]), positions, counts, fov, float(case["speed"]))

    def timed(size):
        batches = [traces[first : first + size] for first in range(0, len(traces), size)]
        return fastest(lambda: jax.block_until_ready([image(batch) for batch in batches]), 2)

    sizes = {1, min(len(traces), 8 if device == "cpu" else 64)}
    seconds, images = min(map(timed, sizes), key=lambda pair: pair[0])
    return seconds, np.asarray(images[0][0])


def patato_unmix(case, device):
    """From images in memory to Hb, HbO2, THb and sO2."""
    from patato import Reconstruction, SO2Calculator, SpectralUnmixer, THbCalculator

    images = Reconstruction(case["images"], case["wavelengths"], field_of_view=(1, 1, 1))
    unmixer = SpectralUnmixer(["Hb", "HbO2"], case["wavelengths"])

    def call():
        amounts = unmixer.run(images, None)[0]
        return THbCalculator().run(amounts, None)[0], SO2Calculator().run(amounts, None)[0]

    seconds, (_, saturation) = fastest(call, 9)
    return seconds, np.asarray(saturation.raw_data)[:, 0]


if __name__ == "__main__":
    peer, device, case_file, answer_file = sys.argv[1:]
    seconds, image = {"gapat": gapat, "patato": patato, "patato-unmix": patato_unmix}[peer](
        dict(np.load(case_file)), device
    )
    np.savez(answer_file, seconds=seconds, image=image)
