"""An iterative solver that never waits for the GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

Linear = Callable[[Tensor], Tensor]


def conjugate_residuals(
    matrix: Linear, precondition: Linear, target: Tensor, start: Tensor | None, steps: int
) -> Tensor:
    """Approach `matrix(x) = target` from the best multiple of `start`. Both operators are positive definite.

    Unlike with conjugate gradients the residual falls at every step, so it is safe to stop after a few.
    """
    solution, residual = torch.zeros_like(target), precondition(target)
    if start is not None:
        mapped = matrix(start)
        change = precondition(mapped)
        length = ratio((change * target).sum(), (change * mapped).sum())
        solution, residual = length * start, residual - length * change
    direction, mapped_direction, before = torch.zeros_like(target), torch.zeros_like(target), target.new_zeros(())
    for _ in range(steps):
        mapped = matrix(residual)
        energy = (residual * mapped).sum()
        keep, before = ratio(energy, before), energy
        direction, mapped_direction = residual + keep * direction, mapped + keep * mapped_direction
        change = precondition(mapped_direction)
        length = ratio(energy, (mapped_direction * change).sum())
        solution, residual = solution + length * direction, residual - length * change
    return solution


def ratio(above: Tensor, below: Tensor) -> Tensor:
    """Zero where `below` is, as in a frame without a laser pulse."""
    return (above / below).nan_to_num(0, 0, 0)
