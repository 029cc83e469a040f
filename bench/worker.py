"""What the workers share: the inputs' hash, and the loop that answers python_side.cpp."""

import json
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Request = dict[str, Any]
Floats = NDArray[np.float32]
# The shape, seed, low and high of a Draw in side.hpp.
Draw = tuple[Sequence[int], int, float, float]


class Workload(Protocol):
    def seconds(self, name: str, count: int) -> float: ...

    def results(self) -> list[Floats]: ...


def hashed(places: Any, seed: int) -> Any:
    """24 bits for each of `places`, which is an int64 array of any library."""
    bits = (places + seed * 0x9E3779B9) & 0xFFFFFFFF
    for _ in range(2):
        bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return bits >> 8


def drawn(draw: Draw) -> Floats:
    shape, seed, low, high = draw
    unit = hashed(np.arange(math.prod(shape)), seed).astype(np.float32) * 2**-24
    values: Floats = (unit * (high - low) + low).reshape(shape)
    return values


def serve(
    version: str,
    load: Callable[[Request], Workload],
    others: Mapping[str, Callable[[Any, Request], float]] | None = None,
) -> None:
    """Answers each request with a value, or with an object that holds an error. `others` are given the workload."""
    # Whatever a library prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    workload: Any = None
    for line in sys.stdin:
        request = json.loads(line)
        answer: object = version
        try:
            if request["do"] == "load":
                workload = None  # frees its memory first
                workload = load(request)
            elif request["do"] == "time":
                answer = workload.seconds(request["pass"], request["count"])
            elif request["do"] == "results":
                results = workload.results()
                for i, result in enumerate(results):
                    np.save(Path(request["folder"]) / f"result{i}.npy", result)
                answer = len(results)
            elif request["do"] != "version":
                answer = (others or {})[request["do"]](workload, request)
        except Exception as error:
            answer = {"error": " ".join(f"{type(error).__name__}: {error}".split())[:300]}
        print(json.dumps(answer), file=answers, flush=True)
