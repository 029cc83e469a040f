"""Each engine that is installed, on the calls that its adapter has to spell."""

from pathlib import Path

import pytest
from cases import case, step, typed

from subgrad import engines

KNOWN_FAILURES = Path(__file__).parents[2] / "tests/engines"
X = [[1, 2, 3], [6, 5, 4]]

SPELLED = [
    case("mixed dtypes", step("add", "xi"), {"x": [0.5], "i": typed("int32", [2])}, [2.5]),
    case("integers", step("softplus", "i"), {"i": typed("int32", [0])}, [0.6931472]),
    case("no axes", step("sum", "x", axes=[]), {"x": X}, X),
    case("two axes", step("prod", "x", axes=[0, -1], keepdims=True), {"x": X}, [[720]]),
    case("scan", step("cumsum", "x", axis=1, exclusive=True, reverse=True), {"x": X}, [[5, 3, 0], [9, 4, 0]]),
    case("running maximum", step("cummax", "x", axis=0, exclusive=True), {"x": [2, 3, 1]}, ["-inf", 2, 3]),
    case("axis", step("minimum", "ax", axis=0), {"a": [2, 5], "x": X}, [[1, 2, 2], [5, 5, 4]]),
    case("negative index", step("take", "xi", axis=1), {"x": X, "i": typed("int64", [-1, 0])}, [[3, 1], [4, 6]]),
    case("rank 0", step("neg", "x"), {"x": 2}, -2),
]
DIFFERENTIATED = [
    case("chain", [step("mul", "xx", "s"), step("sum", "s")], {"x": [1, 2], "u": [1]}, 5, x=[2, 4], u=[0]),
    case("any tie rule", step("reduce_max", "x", ties="last"), {"x": [2, 1, 2]}, 2, x=[0, 0, 1]),
]


def need(name):
    if engines.missing(name):
        pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("name", engines.REQUIREMENTS)
def test_ops_are_spelled_rightly(replay, name):
    need(name)
    cases = SPELLED + ([] if name in ("tflite", "onnxruntime", "openvino") else DIFFERENTIATED)
    assert replay(name, *cases) == {case["name"]: "passed" for case in cases}


def test_pytorch_differentiates_twice(replay):
    need("pytorch")
    steps = [step("mul", "xx", "s"), step("mul", "sx", "c"), step("grad", "cx")]
    assert replay("pytorch", case("cube", steps, {"x": 2}, 12, x=12)) == {"cube": "passed"}


def test_a_missing_kernel_is_skipped_with_the_reason_of_the_library(replay):
    need("pytorch")
    outcome = replay("pytorch", case("abs", step("abs", "x"), {"x": typed("bool", [1])}, [1]))["abs"]
    assert outcome.startswith("skipped") and "not implemented for 'Bool'" in outcome


def test_a_seeded_sample_finds_nothing_new_in_pytorch(run_subgrad, monkeypatch):
    need("pytorch")
    # Other instructions select other kernels, with faults of their own.
    same_kernels = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
    for name, value in (same_kernels | {"OMP_NUM_THREADS": "1"}).items():
        monkeypatch.setenv(name, value)
    known = KNOWN_FAILURES / "pytorch-fuzz.txt"
    options = ["--seed", 1, "--cases", 2000, "--timeout", 120, "--known-failures", known, "-o", "findings"]
    done = run_subgrad("fuzz", *options, engine="pytorch")
    assert done.returncode == 0, done.stdout


def test_a_missing_extra_comes_with_the_command_that_installs_it(run_subgrad, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ai_edge_litert'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = run_subgrad("fuzz", "--cases", 1, "-o", "findings", engine="tflite")
    assert done.returncode != 0
    assert "-m pip install" in done.stdout and "ai-edge-litert" in done.stdout


def test_an_unknown_name_comes_with_the_known_ones(run_subgrad):
    done = run_subgrad("fuzz", "--cases", 1, "-o", "findings", engine="torch")
    assert done.returncode != 0
    assert "pytorch" in done.stdout
