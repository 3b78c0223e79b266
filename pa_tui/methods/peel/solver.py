"""An iterative solver that never waits for the GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

Linear = Callable[[Tensor], Tensor]


def conjugate_residuals(
    matrix: Linear, precondition: Linear, target: Tensor, start: Tensor | None, steps: int
) -> Tensor:
    """Approach `matrix(x) = target` from the best multiple of `start`. Both operators are positive definite.

    Unlike with conjugate gradients the residual falls at every step, so it is safe to stop after a few. All channels of
    the target take the same step lengths, so they all pass through one and the same linear map.
    """
    solution, residual = torch.zeros_like(target), precondition(target)
    if start is not None:
        mapped = matrix(start)
        change = precondition(mapped)
        length = ratio(dot(change, target), dot(change, mapped))
        solution, residual = length * start, residual - length * change
    direction, mapped_direction, before = residual, torch.zeros_like(target), target.real.new_zeros(())
    for _ in range(steps):
        mapped = matrix(residual)
        energy = dot(residual, mapped)
        keep, before = ratio(energy, before), energy
        direction, mapped_direction = residual.addcmul(direction, keep), mapped.addcmul_(mapped_direction, keep)
        change = precondition(mapped_direction)
        length = ratio(energy, dot(mapped_direction, change))
        solution, residual = solution.addcmul_(direction, length), residual.addcmul(change, length, value=-1)
    return solution


def dot(one: Tensor, other: Tensor) -> Tensor:
    return torch.vdot(one.flatten(), other.flatten()).real


def power(values: Tensor) -> Tensor:
    """The squared magnitudes of complex values."""
    return values.real.square().addcmul_(values.imag, values.imag)


def ratio(above: Tensor, below: Tensor) -> Tensor:
    """Of real values. Zero where `below` is, as in a frame without a laser pulse."""
    return (above / below).nan_to_num_(0, 0, 0)
