"""PyTorch's tensors from NumPy's arrays and back, and their gradients."""

from collections.abc import Iterable, Sequence

import ml_dtypes
import numpy as np
import torch

from ._messages import Array


def to_tensor(x: Array) -> torch.Tensor:
    if x.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def to_array(x: torch.Tensor) -> Array:
    if x.dtype == torch.bfloat16:
        return to_array(x.detach().resolve_neg().view(torch.int16)).view(ml_dtypes.bfloat16)
    return np.array(x.numpy(force=True))


def gradients(seeds: Iterable[tuple[torch.Tensor, Array]], variables: Sequence[torch.Tensor]) -> list[Array | None]:
    """Takes results with their upstream gradients. None stands for a variable that they do not depend on."""
    tracked = [(y, to_tensor(g).to(y)) for y, g in seeds if y.requires_grad]
    if not tracked:
        return [None] * len(variables)
    results, upstream = zip(*tracked, strict=True)
    found = torch.autograd.grad(results, variables, upstream, allow_unused=True)
    return [None if g is None else to_array(g.to_dense()) for g in found]
