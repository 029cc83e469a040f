"""Times the program on files past its limits, and on large ones within them: large_inputs.py SUBGRAD [FILTER]

Each run has one thread and 4 GiB of address space. The figures are CPU seconds and peak resident memory.
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HUGE = 1 << 28


def step(op: str, inputs: list[str], output: str, **attrs: Any) -> Json:
    return {"op": op, "inputs": inputs, "outputs": [output], "attrs": attrs}


def chain(count: int, op: str = "neg", *others: str) -> list[Json]:
    return [step(op, [f"v{i}", *others], f"v{i + 1}") for i in range(count)]


def fill(*shape: int) -> Json:
    return {"shape": shape, "data": 1}


def case(inputs: Json, steps: list[Json], **rest: Any) -> Json:
    return {"inputs": inputs, "steps": steps, **(rest or {"error": "shape"})}


def replay(*cases: Json) -> list[str]:
    return replay_text(json.dumps({"version": 1, "cases": cases}))


def replay_text(text: str) -> list[str]:
    Path("in.json").write_text(text)
    return ["replay", "in.json"]


def run(constants: Json, steps: list[Json]) -> list[str]:
    values = [{"name": name, "value": value} for name, value in constants.items()]
    graph = {"version": 1, "constants": values, "steps": steps, "outputs": steps[-1]["outputs"]}
    Path("in.json").write_text(json.dumps(graph))
    return ["run", "in.json", "--output", "out"]


def generate(op: str, shapes: list[Any], **rest: Any) -> list[str]:
    Path("in.json").write_text(json.dumps({"version": 1, "grids": [{"op": op, "shapes": shapes, **rest}]}))
    return ["generate", "in.json"]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    """One field of a protobuf message."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def node(op: str, inputs: list[str], output: str, attribute: bytes = b"") -> bytes:
    names = b"".join(field(1, name) for name in inputs)
    return field(1, names + field(2, output) + field(4, op) + (field(5, attribute) if attribute else b""))


def integers(name: str, *values: int) -> bytes:
    return field(5, field(1, len(values)) + field(2, 7) + b"".join(field(7, v) for v in values) + field(8, name))


def onnx(body: bytes, output: str = "y") -> list[str]:
    Path("in.onnx").write_bytes(field(1, 8) + field(8, field(2, 17)) + field(7, body + field(12, field(1, output))))
    return ["run", "in.onnx", "--output", "out"]


def onnx_ones(output: str, *shape: int) -> bytes:
    return integers("shape", *shape) + node("ConstantOfShape", ["shape"], output)


def nested_ifs(depth: int) -> bytes:
    body = b""
    for _ in range(depth):
        body = node("If", ["c"], "y", field(1, "then_branch") + field(20, 5) + field(6, body))
    return body


def npy(count: int) -> list[str]:
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({count},)}}\n".encode()
    Path("x.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(4 * count))
    return run({"x": {"file": "x.npy"}}, [step("sum", ["x"], "y")])


def safetensors(count: int) -> list[str]:
    entries = {f"v{i}": {"dtype": "F32", "shape": [], "data_offsets": [4 * i, 4 * i + 4]} for i in range(count)}
    header = json.dumps(entries).encode()
    Path("x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4 * count))
    return run({name: {"file": "x.safetensors", "key": name} for name in entries}, [step("neg", ["v0"], "y")])


DERIVATIVES = [step("tanh", ["v0"], "v1")] + [step("grad", [f"v{i}", "v0"], f"v{i + 1}") for i in range(1, 99)]
SUMS = [step("sum", ["v0"], f"s{i}") for i in range(999)]

PAST_A_LIMIT: dict[str, Callable[[], list[str]]] = {
    "case: fill": lambda: replay(case({"v0": fill(HUGE, 4)}, chain(1))),
    "case: many fills": lambda: replay(case({f"v{i}": fill(HUGE) for i in range(9)}, [])),
    "case: result": lambda: replay(case({"v0": fill(99999, 1), "w": fill(99999)}, chain(1, "mul", "w"))),
    "case: many results": lambda: replay(case({"v0": fill(HUGE // 8)}, chain(99))),
    "case: product": lambda: replay(case({"v0": fill(9999, 9999)}, chain(1, "matmul", "v0"))),
    "case: many passes": lambda: replay(case({"v0": fill(HUGE)}, SUMS)),
    "case: derivatives": lambda: replay(case({"v0": 1}, DERIVATIVES)),
    "case: nesting": lambda: replay_text("[" * 1_000_000),
    "case: file size": lambda: ["replay", "/dev/zero"],
    "case: tree": lambda: replay_text("[" + "{}," * 30_000_000),
    "graph: fill": lambda: run({"v0": fill(HUGE, 8)}, chain(1)),
    "graph: result": lambda: run({}, [step("ones", [], "y", shape=[HUGE, 4])]),
    "graph: product": lambda: run({"v0": fill(9999, 9999)}, chain(1, "matmul", "v0")),
    "graph: derivatives": lambda: run({"v0": 1}, DERIVATIVES),
    "grid: inputs": lambda: generate("add", [[HUGE]], dtypes=["float64"]),
    "grid: result": lambda: generate("add", [[[99999, 1], [99999]]]),
    "grid: work": lambda: generate("max_pool2d", [[1, 1, 2048, 2048]], attrs={"kernel": [1024], "stride": [1]}),
    "onnx: fill": lambda: onnx(onnx_ones("y", HUGE, 4)),
    "onnx: product": lambda: onnx(onnx_ones("x", 9999, 9999) + node("MatMul", ["x", "x"], "y")),
    "onnx: positions": lambda: onnx(
        onnx_ones("x", 1 << 24, 1, 1) + node("ReduceMax", ["x"], "w") + node("RNN", ["x", "w", "w"], "y")
    ),
    "onnx: nesting": lambda: onnx(nested_ifs(999)),
}

# A usual count, and how to make an input of some count.
WITHIN_THE_LIMITS: dict[str, tuple[int, Callable[[int], list[str]]]] = {
    "cases": (5000, lambda n: replay(*[case({"v0": [1, 2]}, chain(1), expected={"v1": [-1, -2]})] * n)),
    "failing cases": (
        5000,
        lambda n: replay(*[case({"v0": 1}, [step("isnan", ["v0"], "y")], expected={"y": 0.5})] * n),
    ),
    "steps of a case": (10_000, lambda n: replay(case({"v0": 1}, chain(n), expected_grads={"v0": 1}))),
    "inputs of a case": (
        10_000,
        lambda n: replay(
            case(
                {f"v{i}": 1 for i in range(n)},
                [step("stack", [f"v{i}" for i in range(n)], "y")],
                expected_grads={f"v{i}": 1 for i in range(n)},
            )
        ),
    ),
    "inline elements": (
        500_000,
        lambda n: replay(case({"v0": [0.125] * n}, [step("mean", ["v0"], "y")], expected={"y": 0.125})),
    ),
    "steps of a graph": (10_000, lambda n: run({"v0": 1}, chain(n))),
    "combinations of a grid": (1000, lambda n: generate("leaky_relu", [[4, 5]], attrs={"slope": list(range(n))})),
    "nodes of an ONNX model": (
        2000,
        lambda n: onnx(
            onnx_ones("v0", 300) + b"".join(node("Neg", [f"v{i}"], f"v{i + 1}") for i in range(n)), f"v{n}"
        ),
    ),
    "elements of a .npy file": (10_000_000, npy),
    "safetensors entries": (10_000, safetensors),
}


def measure(program: str, arguments: list[str]) -> str:
    # GNU time starts small, whereas a child of this script would start with its peak of memory.
    command = ["prlimit", f"--as={4 << 30}", "time", "-qf", "%U %S %M", "-o", "usage", program, *arguments]
    environment = {**os.environ, "SUBGRAD_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    user, system, kibibytes = map(float, Path("usage").read_text().split())
    lines = done.stdout.decode().splitlines()
    verdict = next((line for line in lines if "limit" in line or "memory" in line), lines[-1])
    return f"{user + system:.2f} s, {kibibytes / 1024:.0f} MiB, exit {done.returncode}: {verdict[-150:]}"


def main() -> None:
    program = os.path.abspath(sys.argv[1])
    wanted = sys.argv[2] if len(sys.argv) > 2 else ""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, make in PAST_A_LIMIT.items():
            if wanted in name:
                print(f"{name}: {measure(program, make())}", flush=True)
        for name, (usual, make_some) in WITHIN_THE_LIMITS.items():
            for count in (usual, 10 * usual) if wanted in name else ():
                print(f"{count} {name}: {measure(program, make_some(count))}", flush=True)


if __name__ == "__main__":
    main()
