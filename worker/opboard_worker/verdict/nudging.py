"""Changes float64 inputs by about as much as rounding would, to see what that does to the true result."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from opboard_worker.inputs.call import widen
from opboard_worker.tensors import is_inexact, is_plain

ROUNDS = 4
MORE_ROUNDS = 16
# One row an operand, one column a round: between them, any two operands meet with every pair of signs.
_SIGNS = ((1, -1, 1, -1), (1, -1, -1, 1), (1, 1, -1, -1))


class Nudge:
    """Widens each tensor that it is called with, and moves its elements by `size`, relatively."""

    def __init__(self, size: float, round: int, elementwise: bool) -> None:
        self._size = size
        self._round = round
        # Moving a whole operand one way finds all that matters elementwise, and elsewhere long sums that cancel.
        self._is_systematic = round // ROUNDS == (0 if elementwise else 2)
        self._rng = np.random.default_rng(round)
        self._operand = 0

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        wide = widen(tensor)
        if is_inexact(wide) and is_plain(wide):
            values = (torch.view_as_real(wide) if wide.is_complex() else wide).detach().numpy()
            if self._is_systematic and (self._round >= ROUNDS or not wide.is_complex()):
                shares: Any = _SIGNS[self._operand % len(_SIGNS)][self._round % ROUNDS]
            else:
                # Sizes vary as well, or two equal terms would cancel in every other round.
                shares = self._rng.uniform(-1, 1, values.shape)
                shares = shares + np.copysign(0.5, shares)
            with np.errstate(all="ignore"):
                values *= 1 + self._size * shares
            self._operand += 1
        return wide

    def saved_tensors(self) -> AbstractContextManager[Any]:
        """What the forward pass keeps for the backward pass is rounded too."""
        hooks: AbstractContextManager[Any] = torch.autograd.graph.saved_tensors_hooks(torch.detach, self._by_value)
        return hooks

    def _by_value(self, tensor: torch.Tensor) -> torch.Tensor:
        """Equal values stay equal, since a maximum's gradient finds its place by comparing."""
        if not (is_plain(tensor) and tensor.dtype in (torch.float64, torch.complex128)):
            return tensor
        bits = tensor.abs().contiguous().view(torch.int64)
        signs = ((bits ^ (bits >> 29) ^ (self._round // 2)) * 0x2545F4914F6CDD1D).sign() * (-1) ** self._round
        return torch.mul(tensor, 1 + self._size * signs.double())
