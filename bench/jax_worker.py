"""Runs the benchmark's op rows under jax.jit, at the requests of python_side.cpp. Usage: jax_worker.py CORES"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from worker import Draw, Floats, Request, drawn, serve


# These four are as in light_ops.hpp.
def robust_loss(x: jax.Array, y: jax.Array) -> jax.Array:
    error = x * jax.nn.sigmoid(x) - jnp.tanh(y)
    return jnp.mean(jnp.sqrt(error * error + 1) * jnp.exp(-jnp.abs(y)) + jnp.maximum(x, y) * 0.1)


def oscillators(x: jax.Array, v: jax.Array, damping: jax.Array, steps: int) -> jax.Array:
    def force(at: jax.Array, speed: jax.Array) -> jax.Array:
        return damping * (1 - at * at) * speed - at

    def step(state: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple[jax.Array, jax.Array], None]:
        x, v = state
        middle = v + 0.005 * force(x, v)
        return (x + 0.01 * middle, v + 0.01 * force(x + 0.005 * v, middle)), None

    (x, v), _ = jax.lax.scan(step, (x, v), length=steps)
    return jnp.mean(x * x + v * v)


def diffusion(u: jax.Array, steps: int) -> jax.Array:
    def step(u: jax.Array, _: None) -> tuple[jax.Array, None]:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return jnp.pad(u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1]), 1), None

    u, _ = jax.lax.scan(step, u, length=steps)
    return jnp.mean(u * u)


def chamfer(a: jax.Array, b: jax.Array) -> jax.Array:
    distances = jnp.sum(jnp.square(a[:, None] - b), -1)
    return jnp.mean(jnp.min(distances, 1)) + jnp.mean(jnp.min(distances, 0))


def op_of(name: str, axes: tuple[int, ...], transposed: list[bool]) -> Callable[..., jax.Array]:
    if name in ("max", "min", "sum", "mean"):
        return lambda x: getattr(jnp, name)(x, axis=axes)
    if name.endswith("cumsum"):
        return lambda x: jax.lax.cumsum(
            x.astype(jnp.promote_types(x.dtype, jnp.int32)), axis=axes[0] % x.ndim, reverse=name != "cumsum"
        )
    return lambda *xs: getattr(jnp, name)(*(x.mT if turn else x for x, turn in zip(xs, transposed, strict=True)))


class Workload:
    def __init__(self, request: Request) -> None:
        light: dict[str, Callable[..., jax.Array]] = {
            "loss": robust_loss,
            "ode": partial(oscillators, steps=request["length"]),
            "stencil": partial(diffusion, steps=request["length"]),
            "chamfer": chamfer,
        }
        op = light.get(request["op"]) or op_of(request["op"], tuple(request["axes"]), request["transposed"])

        def draw(values: Draw) -> jax.Array:
            return jnp.asarray(drawn(values).astype(request["dtype"]))

        def op_and_gradients(upstream: jax.Array, *xs: jax.Array) -> tuple[jax.Array, ...]:
            result, pull_back = jax.vjp(op, *xs)
            return (result, *pull_back(upstream))

        operands = [draw(operand) for operand in request["operands"]]
        self.passes = {"forward": (jax.jit(lambda *xs: (op(*xs),)), operands)}
        if request["backward"]:
            upstream = draw((jax.eval_shape(op, *operands).shape, request["upstream_seed"], 0, 1))
            self.passes["both"] = (jax.jit(op_and_gradients), [upstream, *operands])

    def seconds(self, name: str, count: int) -> float:
        function, arguments = self.passes[name]
        start = time.perf_counter()
        for _ in range(count):
            function(*arguments)[-1].block_until_ready()
        return time.perf_counter() - start

    def results(self) -> list[Floats]:
        function, arguments = self.passes.get("both", self.passes["forward"])
        return [np.asarray(result, dtype=np.float32) for result in function(*arguments)]


if __name__ == "__main__":
    # When it first computes, XLA starts a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
    jax.config.update("jax_enable_x64", True)
    serve(jax.__version__, Workload)
