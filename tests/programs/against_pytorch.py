"""Holds random programs against PyTorch, values and gradients. The tests never need this.

    pip install './python[pytorch]'
    python tests/programs/against_pytorch.py build/release/tests/programs_tests --programs 10000

Each step is run in PyTorch on the inputs that it met in subgrad, so a last bit cannot cross a jump in a later step.
Every difference must be one of pytorch_differences.py, each of which quotes its line in docs/pytorch.md.
A call that has no counterpart in PyTorch is left out, and the last lines count those by op and reason.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_differences import DTYPES, ELEMENTS, LACKS, REFUSALS, REWRITES, Attempt, Call, Gap, has_gradient
from safetensors import safe_open
from subgrad import Unsupported
from subgrad.engines.pytorch_ops import OPS
from torch import Tensor

Tensors = dict[str, Tensor]  # results by the names y0, y1, ..., and gradients by those of their inputs, x0, x1, ...
BATCH = 250


@dataclass
class Case:
    name: str
    call: Call
    rounding: str
    upstream: Tensors
    ours: Tensors
    error: str


def read_tensor(entry: dict[str, Any], stored: safe_open) -> Tensor:
    if "key" in entry:
        return stored.get_tensor(entry["key"])
    dtype = getattr(torch, entry["dtype"])
    values = np.array(entry["data"], dtype=np.float64 if dtype.is_floating_point else np.int64)
    return torch.from_numpy(values).to(dtype).reshape(entry["shape"])


def no_scan(*_: Any) -> Tensor:
    raise Unsupported("PyTorch has no such op")


def read_cases(path: Path) -> Iterator[Case]:
    large = Path(f"{path}.safetensors")
    stored = safe_open(large, "pt") if large.exists() else None
    for case in json.loads(path.read_text())["cases"]:
        given, upstream, results, gradients = (
            {name: read_tensor(entry, stored) for name, entry in case.get(key, {}).items()}
            for key in ("inputs", "grad_outputs", "expected", "expected_grads")
        )
        step = case["steps"][0]
        attrs = {name: float(v) if v in ("inf", "-inf") else v for name, v in step.get("attrs", {}).items()}
        inputs = [given.get(name) for name in step.get("inputs", [])]
        call = Call(step["op"], attrs, inputs, no_scan if step["op"] == "linear_scan" else OPS[step["op"]])
        gradients = {name: g for name, g in gradients.items() if has_gradient(call, int(name[1:]))}
        yield Case(case["name"], call, case["note"], upstream, results | gradients, case.get("error", ""))


class Lacking(str):
    """Says why PyTorch has no counterpart of a call."""


def run(call: Call, case: Case) -> Tensors | str:
    """What PyTorch gives, or its error."""
    inputs = [x.detach().requires_grad_() if f"x{i}" in case.ours else x for i, x in enumerate(call.inputs)]
    variables = {f"x{i}": x for i, x in enumerate(inputs) if f"x{i}" in case.ours}
    try:
        results = call.spelling(call.attrs, *inputs)
        theirs = {f"y{i}": y for i, y in enumerate(results if isinstance(results, tuple) else [results])}
        seeds = [(theirs[name], g.to(theirs[name].dtype)) for name, g in case.upstream.items()]
        if variables:
            ys, gs = zip(*seeds, strict=True)
            gradients = torch.autograd.grad(ys, list(variables.values()), gs, materialize_grads=True)
            theirs |= dict(zip(variables, gradients, strict=True))
    except Unsupported as error:
        return Lacking(error)
    except (RuntimeError, IndexError, ValueError, TypeError, ZeroDivisionError) as error:
        message = str(error).splitlines()[0]
        lines = [line for line, words in LACKS if words in message]
        return Lacking(lines[0]) if lines else message
    return {name: x.detach() for name, x in theirs.items()}


def magnitude(x: Tensor) -> float:
    return float(x.double().nan_to_num(0, 0, 0).abs().max()) if x.numel() else 0


def line_length(case: Case) -> int:
    """The elements that each result of a scan or a softmax is made from."""
    call = case.call
    if call.op == "cross_entropy":
        return call.inputs[0].shape[:2][-1]
    if call.op.startswith("segment_cum"):
        return call.inputs[1].shape[-1]
    along_axis = "reverse" in call.attrs or call.op.endswith("softmax")
    return case.ours["y0"].shape[call.attrs["axis"]] if along_axis else 1


def gain(call: Call) -> float:
    """By how much a norm scales its input up, and the rounding errors with it."""
    if call.op not in ("layer_norm", "batch_norm", "group_norm", "instance_norm") or call.inputs[0].numel() == 0:
        return 1
    x = call.inputs[0].double()
    if call.op in ("group_norm", "instance_norm"):
        x = x.reshape(len(x) * call.attrs.get("groups", x.shape[1]), -1)
    axes = [0, *range(2, x.dim())] if call.op == "batch_norm" else [-1]
    variance = x.var(axes, correction=0) if call.attrs.get("training", True) else call.inputs[2].double()
    return max(1, magnitude((variance + 1e-5).rsqrt()))


def slack(case: Case, name: str, theirs: Tensor) -> Tensor | float:
    """The tolerances of checks.cpp."""
    own = torch.finfo(case.ours[name].dtype)
    least = own.smallest_normal * own.eps
    if name[0] == "y" and case.rounding != "blended":
        return 0 if case.rounding == "none" else 8 * (own.eps * theirs.abs() + least)
    inputs = [x for x in case.call.inputs if x is not None]
    given = inputs + list(case.upstream.values())
    eps = max([own.eps] + [torch.finfo(x.dtype).eps for x in given if x.is_floating_point()])
    terms = max(1, max([1] + [x.numel() for x in given]) * line_length(case) / max(theirs.numel(), 1))
    size = max([1.0] + [magnitude(x) for x in inputs if case.rounding != "none"]) * gain(case.call)
    if name[0] == "x":
        size *= max([1.0] + [magnitude(g) for g in case.upstream.values()])
    scale = (magnitude(theirs) + size) * terms if eps < 2**-23 else magnitude(theirs) + size * math.sqrt(terms)
    if name[0] == "y":
        return 2 * own.eps * theirs.abs() + least + 32 * min(eps, 2**-23) * scale
    return (4 if eps > 2**-23 else 32) * eps * scale


def differing(case: Case, name: str, theirs: Tensor) -> Tensor:
    ours = case.ours[name]
    rounded = theirs.to(ours.dtype)
    same = ours == rounded
    if not ours.is_floating_point():
        return ~same
    if not same.all():
        wide = theirs.double()
        same |= ours.isnan() & wide.isnan()
        # A large number that PyTorch gives at a pole must not widen the slack of the other elements.
        allowed = slack(case, name, wide.where(rounded.isinf() | ours.isfinite(), 0))
        same |= wide.isfinite() & ((ours.double() - wide).abs() <= allowed)
    if name[0] == "y" and case.rounding != "blended":
        same &= (ours != 0) | (rounded != 0) | (ours.signbit() == rounded.signbit())
    return ~same


def gaps(case: Case, call: Call, theirs: Tensors | str) -> list[Gap] | str:
    if isinstance(theirs, str):
        return theirs if isinstance(theirs, Lacking) else f"PyTorch refuses: {theirs}"
    for name, ours in case.ours.items():
        if ours.shape != theirs[name].shape:
            return f"{name} has shape {list(ours.shape)}, in PyTorch {list(theirs[name].shape)}"
    found = [
        Gap(call, name, ours, theirs[name], differing(case, name, theirs[name]), case.ours["y0"], case.upstream)
        for name, ours in case.ours.items()
    ]
    return [gap for gap in found if gap.where.any()]


def summary(found: list[Gap] | str) -> str:
    if isinstance(found, str):
        return found
    return "; ".join(
        f"{gap.name} at {gap.where.nonzero()[0].tolist()} is {gap.ours[gap.where][0].item()}, "
        f"in PyTorch {gap.theirs[gap.where][0].item()} ({int(gap.where.sum())} elements)"
        for gap in found
    )


def judge(case: Case) -> tuple[set[str], str]:
    """The documented differences that the step shows, and whatever they leave unexplained, or what is `Lacking`."""
    call = case.call
    theirs = run(call, case)
    if case.error:
        if isinstance(theirs, str):
            return set(), theirs if isinstance(theirs, Lacking) else ""
        lines = {line for line, ops, kind, fits in REFUSALS if call.op in ops and kind == case.error and fits(call)}
        return lines, "" if lines else f"only subgrad refuses, with a {case.error} error"

    lines = set()
    if not isinstance(theirs, str) and theirs["y0"].dtype != case.ours["y0"].dtype:
        lines = {line for line, dtype_of in DTYPES if dtype_of(call) == case.ours["y0"].dtype}
        if not lines:
            return lines, f"the dtype is {case.ours['y0'].dtype}, in PyTorch {theirs['y0'].dtype}"
    found = gaps(case, call, theirs)
    for line, rewrite in REWRITES:
        if found and (rewritten := rewrite(Attempt(call, case.ours["y0"], found if isinstance(found, str) else ""))):
            call, before = rewritten, summary(found)
            found = gaps(case, call, run(call, case))
            lines |= {line} if summary(found) != before else set()
    if isinstance(found, str):
        return lines, found
    for gap in found:
        for line, ops, explains in ELEMENTS:
            if call.op in ops and (explained := gap.where & explains(gap)).any():
                lines.add(line)
                gap.where &= ~explained
    return lines, summary([gap for gap in found if gap.where.any()])


def plant_fault(case: Case, number: int) -> bool:
    """Moves the largest finite element of one result or gradient by a quarter."""
    names = [name for name, x in case.ours.items() if x.is_floating_point() and magnitude(x) >= 1]
    if not names:
        return False
    name = names[number % len(names)]
    spoiled = case.ours[name].clone(memory_format=torch.contiguous_format)
    spoiled.view(-1)[spoiled.nan_to_num(0, 0, 0).abs().argmax()] *= 0.75
    case.ours[name] = spoiled
    return True


def exported(program: Path, first: int, count: int) -> Iterator[Case]:
    for start in range(first, first + count, BATCH):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "steps.json"
            seeds = f"{start}-{min(start + BATCH, first + count) - 1}"
            settings = {"SUBGRAD_PROGRAMS": seeds, "SUBGRAD_CASE_FILE": str(path)}
            subprocess.run([program, "[export]"], env=os.environ | settings, check=True, stdout=subprocess.DEVNULL)
            yield from read_cases(path)


def describe(case: Case) -> str:
    call = case.call
    inputs = ", ".join("none" if x is None else f"{str(x.dtype)[6:]}{list(x.shape)}" for x in call.inputs)
    return f"{case.name}: {call.op}({inputs}) {call.attrs}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the programs_tests executable")
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--plant", action="store_true", help="spoil an element in each step, to see it reported")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()
    missing = [
        entry[0] for entry in (*DTYPES, *LACKS, *REFUSALS, *REWRITES, *ELEMENTS) if f"| {entry[0]} |" not in page
    ]
    for line in missing:
        print(f"docs/pytorch.md has no line for: {line}")

    steps: Counter[str] = Counter()
    shown: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    for number, case in enumerate(exported(args.program, args.first, args.programs)):
        if args.plant and not plant_fault(case, number):
            continue
        lines, unexplained = judge(case)
        if isinstance(unexplained, Lacking):
            left_out[f"{case.call.op}: {unexplained}"] += 1
            steps["left out"] += 1
            continue
        shown.update(lines)
        agreement = "refused by both" if case.error else "same"
        steps["unexplained" if unexplained else "documented" if lines else agreement] += 1
        if bool(unexplained) != args.plant:
            print(f"{describe(case)}: {unexplained or 'the planted fault was missed'}")
    for line, count in shown.most_common():
        print(f"{count:7} {line}")
    for reason, count in sorted(left_out.items()):
        print(f"{count:7} left out, {reason}")
    print(f"PyTorch {torch.__version__}, {args.programs} programs, {steps.total()} steps: {dict(steps)}")
    return 1 if steps["unexplained"] or missing else 0


if __name__ == "__main__":
    sys.exit(main())
