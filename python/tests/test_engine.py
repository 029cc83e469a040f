"""A user's engine, under the real program."""

import subprocess
import sys

import pytest
from cases import case, step, typed

import subgrad

CUMSUM = """
    @engine.op("cumsum", dtypes=["float32", "bfloat16"])
    def cumsum(x, axis): return np.cumsum(x, axis)
    @engine.gradient("cumsum")
    def cumsum_gradient(g, x, axis): return np.flip(np.cumsum(np.flip(g, axis), axis), axis)
"""
NEGATES = case("negates", step("neg", "x"), {"x": [1, 2]}, [-1, -2])


def test_right_values_and_gradients_pass(replay, engine_file):
    outcomes = replay(
        engine_file(CUMSUM),
        case("float32", step("cumsum", "x", axis=0), {"x": [1, 2, 3]}, [1, 3, 6], x=[3, 2, 1]),
        case("bfloat16", step("cumsum", "x", axis=0), {"x": typed("bfloat16", [1, 2])}, [1, 3], x=[2, 1]),
        case("empty", step("cumsum", "x", axis=0), {"x": []}, [], x=[]),
    )
    assert outcomes == dict.fromkeys(["float32", "bfloat16", "empty"], "passed")


def test_wrong_values_and_gradients_fail(replay, engine_file):
    code = """
        engine.op("neg")(lambda x: x)
        engine.op("square")(lambda x: x * x)
        engine.gradient("square")(lambda g, x: g * x)
    """
    outcomes = replay(engine_file(code), NEGATES, case("squares", step("square", "x"), {"x": 3}, 9, x=6))
    assert outcomes["negates"].startswith("failure")
    assert outcomes["squares"].startswith("failure")


def test_what_the_engine_lacks_is_skipped_with_a_reason(replay, engine_file):
    code = """
    @engine.op("abs")
    def absolute(x): raise subgrad.Unsupported("not on Tuesdays")
    engine.op("linear")(lambda x, weight: x @ weight.T)
    """
    outcomes = replay(
        engine_file(CUMSUM + code),
        case("neg", step("neg", "x"), {"x": 1}, -1),
        case("reverse", step("cumsum", "x", axis=0, reverse=True), {"x": [1, 2]}, [3, 2]),
        case("int32", step("cumsum", "x", axis=0), {"x": typed("int32", [1, 2])}, [1, 3]),
        case("Tuesdays", step("abs", "x"), {"x": 1}, 1),
        case("inputs", step("linear", "xwb"), {"x": [[2]], "w": [[3]], "b": [1]}, [[7]]),
        case("no bias", step("linear", "xw"), {"x": [[2]], "w": [[3]]}, [[6]]),
    )
    assert outcomes.pop("no bias") == "passed"
    for cause, outcome in outcomes.items():
        assert outcome.startswith("skipped") and cause in outcome


def test_indices_ties_and_attributes_that_are_not_finite_reach_a_kernel(replay, engine_file):
    code = """
        engine.op("take", dtypes=["float32"])(lambda x, indices, axis: np.take(x, indices, axis))
        engine.op("reduce_max")(lambda x, axes: np.max(x, axes))
        engine.op("clamp")(lambda x, **attrs: np.clip(x, attrs["min"], attrs["max"]))
        engine.op("concat")(lambda *parts, axis: np.concatenate(parts, axis))
    """
    outcomes = replay(
        engine_file(code),
        case("take", step("take", "xi"), {"x": [4, 5], "i": typed("int64", [1])}, [5]),
        case("ties", step("reduce_max", "x", axes=[0], ties="last"), {"x": [4, 5]}, 5),
        case("clamp", step("clamp", "x", min="-inf", max=4), {"x": [3, 5]}, [3, 4]),
        case("concat", step("concat", "xxx"), {"x": [1]}, [1, 1, 1]),
    )
    assert set(outcomes.values()) == {"passed"}


def test_gradients_are_chained_and_added_up(replay, engine_file):
    code = """
        @engine.op("mul")
        def mul(x, y):
            x *= y  # a kernel may write to its input
            return x
        engine.gradient("mul")(lambda g, x, y: (g * y, g * x))
        engine.op("split")(lambda x, sizes: np.split(x, np.cumsum(sizes)[:-1]))
        engine.gradient("split")(lambda g, x, sizes: np.concatenate(g))
    """
    steps = [step("split", "x", "ab", sizes=[1, 1]), step("mul", "bb", "c"), step("mul", "cb")]
    cube = case("cube", steps, {"x": [5, 2], "u": 1}, [8], x=[0, 12], u=0)
    assert replay(engine_file(code), cube) == {"cube": "passed"}


def test_an_op_without_a_gradient_is_still_checked_forward(replay, engine_file):
    path = engine_file(CUMSUM + '    engine.op("neg")(np.negative)\n    engine.op("abs")(np.negative)')
    outcomes = replay(
        path, case("right", step("neg", "x"), {"x": 1}, -1, x=-1), case("wrong", step("abs", "x"), {"x": 1}, 1, x=1)
    )
    assert outcomes["right"].startswith(("passed", "skipped"))
    assert outcomes["wrong"].startswith("failure")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("raise KeyError('lost')", "KeyError: 'lost' (mine.py:4, in neg)"),
        ("pass", "neg returned NoneType, not an array"),
        ("import os; print('last words', flush=True); os._exit(7)", "last words"),
    ],
)
def test_a_kernel_that_breaks_fails_only_its_case(replay, engine_file, body, cause):
    path = engine_file(f'@engine.op("neg")\ndef neg(x): {body}\nengine.op("abs")(np.abs)')
    outcomes = replay(path, NEGATES, case("next", step("abs", "x"), {"x": -1}, 1))
    assert cause in outcomes["negates"]
    assert outcomes["next"] == "passed"


def test_prints_and_floating_point_warnings_do_no_harm(replay, engine_file):
    code = """
        import warnings
        warnings.simplefilter("error")
        engine.op("log")(lambda x: print("subgrad 1 2 0") or np.log(x))
    """
    assert replay(engine_file(code), case("log", step("log", "x"), {"x": 0}, "-inf")) == {"log": "passed"}


def test_the_file_is_run_as_a_script_is(replay, engine_file):
    path = engine_file('from beside import neg\nengine.op("neg")(neg)\nengine.serve()')
    path.with_name("beside.py").write_text("def neg(x): return -x")
    assert replay(path, NEGATES) == {"negates": "passed"}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py:3"),
        ("def", "SyntaxError"),
        ("del engine", "defines no engine"),
        ('other = subgrad.Engine("other")', "it has engine and other"),
    ],
)
def test_a_file_that_cannot_serve_says_why(run_subgrad, engine_file, code, cause):
    done = run_subgrad("fuzz", "--cases", 1, "-o", "findings", engine=engine_file(code))
    assert done.returncode != 0
    assert cause in done.stdout


def test_run_by_hand_it_says_how_to_use_it():
    done = subprocess.run([sys.executable, "-m", "subgrad", "pytorch"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "subgrad replay CASES --engine" in done.stderr


def test_a_decorator_without_a_name_is_refused():
    with pytest.raises(TypeError, match="name of an op"):
        subgrad.Engine("mine").op(lambda x: x)


def test_an_unsigned_total_is_judged_and_what_is_no_number_fails(replay, engine_file):
    code = """
        engine.op("sum")(lambda x: np.sum(x) + np.uint64(1))
        engine.op("exp")(lambda x: "a")
    """
    outcomes = replay(
        engine_file(code),
        case("sum", step("sum", "x"), {"x": typed("uint8", [1, 2])}, 3),
        case("exp", step("exp", "x"), {"x": 0}, 1),
    )
    assert "is 4, expected 3" in outcomes["sum"]
    assert outcomes["exp"].startswith("failure")
