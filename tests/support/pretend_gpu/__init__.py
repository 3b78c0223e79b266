"""A pretend CUDA device that computes real numbers on the CPU, so that the GPU path is tested with no GPU.

Tensors stay in host memory, and a mark on their storage says which GPU they are on. As CUDA does, it raises on mixed
devices, on `.numpy()`, and on a wait during graph capture. Graphs are recorded and replayed, so frozen Python values
show. Triton kernels go through Triton's own compiler, and their PTX runs with every address checked.

It does not model time, the ordering of streams, TF32, Inductor, or the insides of cuDNN, cuBLAS and cuFFT.

    card.py      `PretendGpu`: memory, counts of launches and waits, injected faults
    install.py   makes torch and Triton see it; tests use the fixtures in tests/conftest.py
    tensors.py   where each tensor is, and the rules of each operation
    graphs.py    streams and CUDA graphs
    ptx.py       PTX translated to C
    machine.py   `PretendMachine`: the same in child processes, with faults injected from outside
"""
