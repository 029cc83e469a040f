"""Writes data/optimizers.safetensors: the inputs of optimizer_pytorch_test.cpp, and what PyTorch makes of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.numpy import save_file
from torch import Tensor, optim
from torch.nn.functional import cross_entropy
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import lr_scheduler as lr

STEPS = 20
SHAPES = {"w1": (4, 5), "b1": (5,), "w2": (5, 3), "b2": (3,)}


@dataclass
class Run:
    optimizer: Callable[[list[Tensor]], optim.Optimizer]
    schedule: Callable[[optim.Optimizer], lr.LRScheduler] | None = None
    clip: Callable[[list[Tensor]], object] | None = None
    # The last bias stays out of every third step's loss, so its own step count falls behind.
    skips_bias: bool = False


def grouped(p: list[Tensor]) -> optim.Optimizer:
    groups = [{"params": [p[0]]}, {"params": [p[1], p[3]], "weight_decay": 0}, {"params": [p[2]], "lr": 0.01}]
    return optim.AdamW(groups, lr=0.05, weight_decay=0.2)


def warm_cosine(o: optim.Optimizer) -> lr.LRScheduler:
    return lr.SequentialLR(o, [lr.LinearLR(o, 1 / 6, total_iters=5), lr.CosineAnnealingLR(o, 15)], [5])


sgd = partial(optim.SGD, lr=0.1)
RUNS = {
    "sgd_defaults": Run(optim.SGD),
    "sgd_decay": Run(partial(sgd, weight_decay=0.1)),
    "sgd_dampening": Run(partial(sgd, momentum=0.9, dampening=0.25), skips_bias=True),
    "sgd_nesterov": Run(partial(sgd, momentum=0.9, weight_decay=0.1, nesterov=True)),
    "adam_defaults": Run(optim.Adam),
    "adam_decay": Run(partial(optim.Adam, lr=0.05, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1), skips_bias=True),
    "adam_amsgrad": Run(partial(optim.Adam, lr=0.05, betas=(0.9, 0.7), amsgrad=True)),
    "adamw_defaults": Run(optim.AdamW),
    "adamw_amsgrad": Run(partial(optim.AdamW, lr=0.05, betas=(0.9, 0.7), weight_decay=0.3, amsgrad=True)),
    "rmsprop_defaults": Run(optim.RMSprop),
    "rmsprop_momentum": Run(partial(optim.RMSprop, alpha=0.9, eps=1e-3, weight_decay=0.1, momentum=0.5)),
    "rmsprop_centered": Run(partial(optim.RMSprop, alpha=0.9, centered=True)),
    "rmsprop_both": Run(partial(optim.RMSprop, alpha=0.9, momentum=0.5, centered=True)),
    "groups": Run(grouped, warm_cosine),
    "step": Run(partial(sgd, momentum=0.9), lambda o: lr.StepLR(o, 6, 0.5)),
    "cosine": Run(sgd, lambda o: lr.CosineAnnealingLR(o, STEPS, eta_min=0.02)),
    "restarts": Run(sgd, lambda o: lr.CosineAnnealingWarmRestarts(o, 7)),
    "product": Run(sgd, lambda o: lr.ChainedScheduler([lr.StepLR(o, 4, 0.7), lr.LinearLR(o, 0.2, 0.9, 10)])),
    "clip_norm_2": Run(sgd, clip=lambda p: clip_grad_norm_(p, 2)),
    "clip_norm_1": Run(sgd, clip=lambda p: clip_grad_norm_(p, 8, 1)),
    "clip_norm_3": Run(sgd, clip=lambda p: clip_grad_norm_(p, 1, 3)),
    "clip_norm_inf": Run(sgd, clip=lambda p: clip_grad_norm_(p, 0.7, math.inf)),
    "clip_value": Run(sgd, clip=lambda p: clip_grad_value_(p, 0.2)),
}


def flat(parameters: list[Tensor]) -> Tensor:
    return torch.cat([p.detach().flatten() for p in parameters])


def train(run: Run, inputs: dict[str, Tensor]) -> Tensor:
    w1, b1, w2, b2 = parameters = [inputs[name].clone().requires_grad_() for name in SHAPES]
    optimizer = run.optimizer(parameters)
    schedule = run.schedule(optimizer) if run.schedule else None
    for step in range(STEPS):
        optimizer.zero_grad()
        logits = torch.relu(inputs["x"][step] @ w1 + b1) @ w2
        cross_entropy(logits if run.skips_bias and step % 3 == 0 else logits + b2, inputs["y"][step]).backward()
        if run.clip:
            run.clip(parameters)
        optimizer.step()
        if schedule:
            schedule.step()
    return flat(parameters)


def logistic_minimum(inputs: dict[str, Tensor]) -> Tensor:
    """A strictly convex loss, so that any line search must reach the same point."""
    w, b = parameters = [torch.zeros(4, 3, requires_grad=True), torch.zeros(3, requires_grad=True)]
    optimizer = optim.LBFGS(
        parameters, max_iter=200, tolerance_grad=1e-12, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = cross_entropy(inputs["x"].flatten(0, 1) @ w + b, inputs["y"].flatten())
        loss = loss + 0.01 * ((w * w).sum() + (b * b).sum())
        loss.backward()
        return loss

    optimizer.step(closure)
    return torch.cat([flat(parameters), closure().detach()[None]])


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    inputs = {name: torch.randn(shape) for name, shape in SHAPES.items()}
    inputs |= {"x": torch.randn(STEPS, 6, 4), "y": torch.randint(3, (STEPS, 6))}
    results = {name: train(run, inputs) for name, run in RUNS.items()} | {"lbfgs": logistic_minimum(inputs)}
    path = Path(__file__).parent / "optimizers.safetensors"
    save_file({name: x.numpy() for name, x in (inputs | results).items()}, path, {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
