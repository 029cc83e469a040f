"""PyTorch on the CPU, in eager mode. It sends no telemetry."""

import warnings

import torch
from torch import Tensor

from .._request import Reply, Request, zeros_for_none
from .._torch import gradients, to_array, to_tensor
from ._runner import refusals, run
from ._spelling import REDUCTIONS, Attrs, Op
from .pytorch_ops import OPS as NATIVE
from .pytorch_ops import TORCH

warnings.simplefilter("ignore")


def grad(_: Attrs, y: Tensor, x: Tensor, upstream: Tensor | None = None) -> Tensor:
    if not y.requires_grad and y.is_floating_point():
        return torch.zeros_like(x)
    upstream = torch.ones_like(y) if upstream is None else upstream.to(y.dtype)
    return torch.autograd.grad(y, x, upstream, create_graph=True, materialize_grads=True)[0]


def take(a: Attrs, x: Tensor, index: Tensor) -> Tensor:
    return NATIVE["take"](a, x, index.long() if "int" in TORCH.dtype(index) else index)  # uint8 would be a mask


def cross_entropy(a: Attrs, x: Tensor, target: Tensor) -> Tensor:
    return NATIVE["cross_entropy"](a, x, target.long() if "int" in TORCH.dtype(target) else target)


def counted_from_start(name: str) -> Op:
    return lambda a, x, index, source: NATIVE[name](a, x, TORCH.indices(index, x.shape[a["axis"]]), source)


def in_floats(name: str) -> Op:
    """PyTorch keeps integers here, and so wraps a difference or drops the fraction of an attribute."""
    return lambda a, *inputs: NATIVE[name](a, *(x if x.is_floating_point() else x.float() for x in inputs))


OPS: dict[str, Op] = {
    **NATIVE,
    **{name: TORCH.over_no_axes(NATIVE[name]) for name in REDUCTIONS},
    "grad": grad,
    "softplus": lambda _, x: torch.nn.functional.softplus(x, threshold=40),  # ours has none, and 40 is out of sight
    "take": take,
    "take_along_axis": lambda a, x, index: NATIVE["take_along_axis"](a, *TORCH.aligned(a, x, index)),
    **{name: counted_from_start(name) for name in ("scatter", "scatter_add", "scatter_reduce", "index_add")},
    "one_hot": lambda a, index: NATIVE["one_hot"](a, TORCH.indices(index, a["classes"])),
    "cross_entropy": cross_entropy,
    **{name: in_floats(name) for name in ("hardtanh", "threshold", "l1_loss")},
    "stft": lambda a, x, window: NATIVE["stft"]({"hop": max(1, a["n_fft"] // 4)} | a, x, window),
}

GREETING = {"version": str(torch.__version__), "ops": list(OPS)}


@refusals(
    "not implemented",
    "not supported",
    "not differentiable with respect to",
    "do(es)? not support",
    "FFT doesn't support tensors of type",
    "Expected both inputs to be Half, Float or Double",
    "cannot be converted to type .* without overflow",
    "identity of a(min|max) on torch.bool",
    "must be either (a )?float",
    "expected input to have floating point",
    "Unsupported dtype",
    "of float, double, cfloat or cdouble types",
    "types other than float and double",
    "step must be greater than zero",
    "input image .* smaller than kernel size",  # avg_pool3d does not count the padding
)
def answer(request: Request) -> Reply:
    varied = {*request.gradients, *(step.inputs[1] for step in request.steps if step.op == "grad")}
    inputs = {name: to_tensor(x).requires_grad_(name in varied) for name, x in request.inputs.items()}
    values = run(TORCH, OPS, request.steps, inputs)
    seeds = [(values[name], g) for name, g in request.grad_outputs.items()]
    found = gradients(seeds, [inputs[name] for name in request.gradients])
    return Reply(
        {name: to_array(values[name]) for name in request.outputs},
        zeros_for_none(found, request.gradients, request.inputs),
    )
