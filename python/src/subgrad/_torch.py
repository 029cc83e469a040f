"""PyTorch, seen through NumPy arrays: its tensors, its gradients, and a function under `gradcheck`."""

from collections.abc import Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch

from ._function import Function
from ._messages import Array
from ._request import Reply, zeros_for_none


def to_tensor(x: Array) -> torch.Tensor:
    if x.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def to_array(x: torch.Tensor) -> Array:
    if x.dtype == torch.bfloat16:
        return to_array(x.detach().float()).astype(ml_dtypes.bfloat16)
    return np.array(x.numpy(force=True))


def gradients(seeds: Iterable[tuple[torch.Tensor, Array]], variables: Sequence[torch.Tensor]) -> list[Array | None]:
    """Takes results with their upstream gradients. None stands for a variable that they do not depend on."""
    tracked = [(y, to_tensor(g).to(y)) for y, g in seeds if y.requires_grad]
    if not tracked or not variables:
        return [None] * len(variables)
    results, upstream = zip(*tracked, strict=True)
    found = torch.autograd.grad(results, variables, upstream, allow_unused=True)
    return [None if g is None else to_array(g.to_dense()) for g in found]


def _is_floating(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.is_floating_point()


class TorchFunction(Function):
    uses_inputs = False  # until a gradient reaches one

    def varied(self) -> dict[str, Array]:
        floating = {name: x for name, x in self.arguments.items() if _is_floating(x)}
        marked = {name: x for name, x in floating.items() if x.requires_grad}
        return {name: to_array(x) for name, x in (marked or floating).items()}

    def can_widen(self) -> bool:
        return any(_is_floating(x) and x.dtype != torch.float64 for x in self.arguments.values())

    def evaluate(self, point: dict[str, Array], upstream: dict[str, Array], wanted: list[str]) -> Reply:
        with torch.inference_mode(False), torch.enable_grad():
            leaves = {name: self._leaf(self.arguments[name], x) for name, x in point.items()}
            # f gets copies, since it may write to its arguments.
            arguments = {
                name: leaves[name].clone() if name in leaves else self._fixed(x) for name, x in self.arguments.items()
            }
            results = self.call(arguments, torch.Tensor)
            outputs = {name: to_array(y) for name, y in results.items()}
            found = gradients([(results[name], g) for name, g in upstream.items()], [leaves[name] for name in wanted])
        self.uses_inputs |= any(g is not None for g in found)
        return Reply(outputs, zeros_for_none(found, wanted, point))

    @staticmethod
    def _leaf(argument: torch.Tensor, values: Array) -> torch.Tensor:
        """It has the device and the order in memory of the argument."""
        x = to_tensor(values)
        return torch.empty_like(argument, dtype=x.dtype).copy_(x).requires_grad_()

    def _fixed(self, x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        return x.detach().to(torch.float64 if self.wide and x.is_floating_point() else x.dtype, copy=True)
