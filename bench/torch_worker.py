"""Runs the benchmark's workloads in PyTorch, at the requests of python_side.cpp. Usage: torch_worker.py CORES DEVICE"""

import gc
import math
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import torch_models
from worker import Draw, Floats, Request, hashed, serve

# PyTorch has no OpenCL, so beside such a device it runs on the CPU.
DEVICE = torch.device(sys.argv[2] if sys.argv[2].startswith("cuda") else "cpu")
ON_CUDA = DEVICE.type == "cuda"


def draw(drawn: Draw, dtype: str = "float32") -> Tensor:
    shape, seed, low, high = drawn
    unit = hashed(torch.arange(math.prod(shape), device=DEVICE), seed).float() * 2**-24
    return (unit * (high - low) + low).reshape(shape).to(getattr(torch, dtype))


def sample_of(x: Tensor, samples: int) -> Floats:
    """As in device.cpp; or all of it, for no samples."""
    x = x.detach()
    if samples == 0:
        whole: Floats = x.float().numpy()
        return whole
    places = torch.arange(min(x.numel(), samples), device=DEVICE) * 2654435761 % x.numel()
    magnitude = x.abs().mean(dtype=torch.float32)
    values: Floats = torch.cat([x.flatten()[places].float(), magnitude[None]]).cpu().numpy()
    return values


def seconds_of(run: Callable[[], object], count: int) -> float:
    wait = torch.cuda.synchronize if ON_CUDA else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(count):
        run()
    wait()
    return time.perf_counter() - start


def op_of(request: Request) -> Callable[..., Tensor]:
    axes = request["axes"]
    # The dtypes of subgrad's results; PyTorch's own would be wider for integers, and so slower.
    total, real = (torch.promote_types(getattr(torch, request["dtype"]), t) for t in (torch.int32, torch.float32))

    def chain(y: Tensor, factor: Tensor, term: Tensor) -> Tensor:
        for i in range(request["length"]):
            y = y * factor if i % 2 == 0 else y + term
        return y

    ops: dict[str, Callable[..., Tensor]] = {
        "max": lambda x: x.amax(axes),
        "min": lambda x: x.amin(axes),
        "sum": lambda x: x.sum(axes, dtype=total),
        "mean": lambda x: x.mean(axes, dtype=x.dtype if x.is_floating_point() else real),
        "cumsum": lambda x: x.cumsum(axes[0], dtype=total),
        "reverse_cumsum": lambda x: x.flip(axes).cumsum(axes[0], dtype=total).flip(axes),
        "minimum": torch.minimum,
        "maximum": torch.maximum,
        "matmul": lambda *xs: torch.matmul(*(x.mT if t else x for x, t in zip(xs, request["transposed"], strict=True))),
        "conv": lambda x, w: F.conv2d(
            x, w, None, request["stride"], (w.size(2) // 2, w.size(3) // 2), 1, x.size(1) // w.size(1)
        ),
        "attention": partial(F.scaled_dot_product_attention, is_causal=True),
        "gelu": F.gelu,
        "chain": chain,
    }
    return ops[request["op"]]


class Workload:
    """Each subclass has a method for each pass, `forward` and `both`."""

    def __init__(self, request: Request) -> None:
        self.sample = partial(sample_of, samples=request["samples"])
        self.compiles = request["compile"]

    def compile(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return torch.compile(function, dynamic=False) if self.compiles else function

    def seconds(self, name: str, count: int) -> float:
        return seconds_of(getattr(self, name), count)


class Op(Workload):
    """As OpSide in library_side.hpp."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.op = self.compile(op_of(request))
        self.is_conv = request["op"] == "conv"
        layout = torch.channels_last if self.is_conv else torch.contiguous_format
        operands = [draw(operand, request["dtype"]).contiguous(memory_format=layout) for operand in request["operands"]]
        self.forward = partial(self.op, *operands)
        self.has_backward = request["backward"]
        if not self.has_backward:
            return
        upstream = draw((self.forward().shape, request["upstream_seed"], 0, 1), request["dtype"])
        self.upstream = upstream.contiguous(memory_format=layout)
        self.tracked = [x.detach().requires_grad_() for x in operands]
        if self.is_conv and operands[0].size(1) <= 3:
            self.tracked[0] = operands[0]
        self.variables = [x for x in self.tracked if x.requires_grad]

    def both(self) -> Sequence[Tensor]:
        gradients: Sequence[Tensor] = torch.autograd.grad(self.op(*self.tracked), self.variables, self.upstream)
        return gradients if self.is_conv else [gradient.contiguous() for gradient in gradients]

    def results(self) -> list[Floats]:
        return [self.sample(x) for x in (self.forward(), *(self.both() if self.has_backward else ()))]


class Step(Workload):
    """A training step. Each subclass gives the logits, the parameters and the optimizer."""

    logits: Callable[[], Tensor]
    parameters: list[Tensor]
    optimizer: torch.optim.Optimizer

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.examples = draw(request["examples"], "int64" if request["op"] in ("transformer", "gpt2") else "float32")
        labels = draw(request["labels"], "int64")
        dtype = getattr(torch, request["dtype"])
        self.autocast = partial(torch.autocast, DEVICE.type, dtype, enabled=dtype != torch.float32)
        self.cross_entropy = self.compile(lambda: F.cross_entropy(self.logits(), labels))

    def loss(self) -> Tensor:
        with self.autocast():
            return self.cross_entropy()

    def both(self) -> None:
        self.optimizer.zero_grad()
        self.loss().backward()
        self.optimizer.step()


class SmallModel(Step):
    """As TrainingSide in library_side.hpp."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.parameters = [draw(operand).requires_grad_() for operand in request["operands"]]
        self.logits = partial(getattr(torch_models, request["op"]), self.parameters, self.examples)
        self.optimizer = torch.optim.Adam(self.parameters, request["rate"], fused=True)

    def results(self) -> list[Floats]:
        loss = self.loss()
        return [self.sample(x) for x in (loss, *torch.autograd.grad(loss, self.parameters))]


class PublishedModel(Step):
    """As ModelSide in model_side.hpp."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        is_gpt2 = request["op"] == "gpt2"
        (_, length, *_), _, _, vocabulary = request["examples"]
        with DEVICE:
            self.model = torch_models.Gpt2(int(vocabulary), length) if is_gpt2 else torch_models.resnet18()
        self.draw_weights()
        if is_gpt2:
            self.logits = lambda: self.model(self.examples)
            self.optimizer = torch.optim.AdamW(self.model.parameters(), request["rate"], fused=True)
        else:
            self.model.to(memory_format=torch.channels_last)
            self.logits = lambda: self.model(self.examples.contiguous(memory_format=torch.channels_last))
            self.optimizer = torch.optim.SGD(self.model.parameters(), request["rate"], momentum=0.9)
        self.parameters = list(self.model.parameters())
        self.infer = self.compile(self.logits)

    def draw_weights(self) -> None:
        with torch.no_grad():
            for seed, matrix in enumerate(p for p in self.model.parameters() if p.dim() > 1):
                bound = math.sqrt(3 / matrix[0].numel())
                matrix.copy_(draw((matrix.shape, seed, -bound, bound)))
            for name, parameter in self.model.named_parameters():
                if name.endswith("bias"):
                    parameter.zero_()

    def forward(self) -> Tensor:
        with torch.no_grad(), self.autocast():
            return self.infer()

    def seconds(self, name: str, count: int) -> float:
        self.model.train(name == "both")
        return super().seconds(name, count)

    def results(self) -> list[Floats]:
        self.model.eval()
        logits = self.sample(self.forward())
        self.model.train()
        gradients = [self.sample(x) for x in torch.autograd.grad(self.loss(), self.parameters)]
        return [logits, gradients[-1], *(gradient[-1:] for gradient in gradients)]


def load(request: Request) -> Op | SmallModel | PublishedModel:
    if request["compile"]:
        torch.compiler.reset()
    if request["op"] in ("resnet18", "gpt2"):
        gc.collect()  # a model's closures hold it in a cycle
        torch.cuda.empty_cache()
        return PublishedModel(request)
    return SmallModel(request) if request["op"] in ("mlp", "cnn", "transformer") else Op(request)


def peak_bytes(workload: Workload, _: Request) -> float:
    if not ON_CUDA:
        return 0
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    workload.seconds("both", 1)
    return float(torch.cuda.max_memory_allocated())


def copy_seconds(_: Any, request: Request) -> float:
    x = torch.rand(request["bytes"] // 4, device=DEVICE)
    copy = partial(torch.empty_like(x).copy_, x)
    count = 20 if ON_CUDA else 1
    return min(seconds_of(copy, count) for _ in range(3)) / count


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if ON_CUDA:
        torch.cuda.set_device(DEVICE.index or 0)
    serve(f"{torch.__version__} on {DEVICE}", load, {"peak": peak_bytes, "copy": copy_seconds})
