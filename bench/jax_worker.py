"""Runs the benchmark's op rows under jax.jit, at the requests of jax_side.cpp. Usage: jax_worker.py CORES"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# XLA starts a thread for each core that it may use.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def op_of(name: str, axes: tuple[int, ...], transposed: list[bool]) -> Callable[..., jax.Array]:
    if name in ("max", "min", "sum", "mean"):
        return lambda x: getattr(jnp, name)(x, axis=axes)
    if name.endswith("cumsum"):
        return lambda x: jax.lax.cumsum(
            x.astype(jnp.promote_types(x.dtype, jnp.int32)), axis=axes[0] % x.ndim, reverse=name != "cumsum"
        )
    return lambda *xs: getattr(jnp, name)(*(x.mT if turn else x for x, turn in zip(xs, transposed)))


class Workload:
    def __init__(self, request: dict[str, Any]) -> None:
        self.folder = Path(request["folder"])
        op = op_of(request["op"], tuple(request["axes"]), request["transposed"])

        def load(name: str) -> jax.Array:
            return jnp.asarray(np.load(self.folder / f"{name}.npy").astype(request["dtype"]))

        def op_and_gradients(upstream: jax.Array, *xs: jax.Array) -> tuple[jax.Array, ...]:
            result, pull_back = jax.vjp(op, *xs)
            return (result, *pull_back(upstream))

        operands = [load(f"operand{i}") for i in range(len(request["transposed"]))]
        self.passes = {"forward": (jax.jit(lambda *xs: (op(*xs),)), operands)}
        if request["backward"]:
            self.passes["both"] = (jax.jit(op_and_gradients), [load("upstream"), *operands])

    def seconds(self, name: str, count: int) -> float:
        function, arguments = self.passes[name]
        start = time.perf_counter()
        for _ in range(count):
            function(*arguments)[-1].block_until_ready()
        return time.perf_counter() - start

    def save_results(self) -> int:
        function, arguments = self.passes.get("both", self.passes["forward"])
        results = function(*arguments)
        for i, result in enumerate(results):
            np.save(self.folder / f"result{i}.npy", np.asarray(result, dtype=np.float32))
        return len(results)


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        answer: object = jax.__version__
        if request["do"] == "load":
            workload = Workload(request)
        elif request["do"] == "time":
            answer = workload.seconds(request["pass"], request["count"])
        elif request["do"] == "results":
            answer = workload.save_results()
        print(answer, flush=True)


if __name__ == "__main__":
    main()
