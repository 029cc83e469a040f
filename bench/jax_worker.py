"""Runs the benchmark's op rows under jax.jit, at the requests of python_side.cpp. Usage: jax_worker.py CORES"""

import math
import os
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from worker import Draw, Floats, Request, hashed, serve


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
        op = op_of(request["op"], tuple(request["axes"]), request["transposed"])

        def draw(drawn: Draw) -> jax.Array:
            shape, seed, low, high = drawn
            unit = hashed(np.arange(math.prod(shape)), seed).astype(np.float32) * 2**-24
            return jnp.asarray((unit * (high - low) + low).reshape(shape).astype(request["dtype"]))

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
