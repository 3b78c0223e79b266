"""The inner loops of back- and forward projection: Numba for the CPU, Triton for the GPU."""
