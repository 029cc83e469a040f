import pytest

import subgrad

torch = pytest.importorskip("torch")


def with_gradient(forward, backward):
    class Op(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(context, g):
            return backward(g, *context.saved_tensors)

    return Op.apply


sine_one_percent_off = with_gradient(torch.sin, lambda g, x: 1.01 * g * x.cos())
max_to_all_ties = with_gradient(torch.amax, lambda g, x: g * (x == x.amax()))


def point(dtype=torch.float32):
    return torch.tensor([0.5, -1.25, 2.0], dtype=dtype)


def only_float32(f):
    def narrow(x):
        if x.dtype != torch.float32:
            raise TypeError("float32 only")
        return f(x)

    return narrow


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_right_gradient_passes_in_float64(dtype):
    report = subgrad.gradcheck(torch.sin, point(dtype))
    assert report and (report.passed, report.failed, report.undecided) == (True, False, False)
    assert report.verdict == "smooth"


@pytest.mark.parametrize("widen", [True, False])
def test_a_wrong_gradient_fails(widen):
    report = subgrad.gradcheck(sine_one_percent_off, point(), widen=widen)
    assert not report and report.failed
    assert repr(report).startswith("<failed (wrong_gradient): ") and len(repr(report)) <= 240


@pytest.mark.parametrize("widen", [True, False])
def test_at_a_tie_only_a_subgradient_passes(widen):
    tied = torch.tensor([2.0, 1.0, 2.0])
    assert subgrad.gradcheck(torch.amax, tied, widen=widen)
    assert subgrad.gradcheck(lambda x: x.max(0).values, tied, widen=widen)
    assert subgrad.gradcheck(max_to_all_ties, tied, widen=widen).failed
    assert subgrad.gradcheck(max_to_all_ties, point(), widen=widen)


@pytest.mark.parametrize("narrowed", [only_float32, lambda f: lambda x: f(x.float())])
def test_a_function_without_float64_is_checked_in_its_own_dtype(narrowed):
    assert subgrad.gradcheck(narrowed(torch.sin), point()).verdict == "right_to_precision"
    assert subgrad.gradcheck(narrowed(sine_one_percent_off), point()).failed


def test_rounding_inside_is_no_false_alarm():
    assert subgrad.gradcheck(lambda x: x.float().sin().to(x.dtype), point())


def test_other_arguments_pass_through_and_results_may_be_several():
    def f(x, index, dim, weight):
        return x.index_select(dim, index), (x @ weight), x.argmax()

    assert subgrad.gradcheck(f, [point().requires_grad_(), torch.tensor([2, 2]), 0, point()])


def test_only_marked_inputs_are_varied():
    def f(x, y):
        return x * y.detach()

    assert subgrad.gradcheck(f, (point().requires_grad_(), point()))
    assert subgrad.gradcheck(f, (point(), point())).failed


def test_a_function_that_ignores_its_arguments_does_not_pass():
    weight = point().requires_grad_()
    assert subgrad.gradcheck(lambda _: weight.sin(), weight).undecided


def test_inputs_and_settings_are_left_alone():
    x, y = point(torch.float64).requires_grad_(), point(torch.float64)
    with torch.no_grad():
        assert subgrad.gradcheck(lambda x, y: x.mul_(3) * y.add_(1), (x, y))
        assert not torch.is_grad_enabled()
    assert x.grad is None and x.tolist() == y.tolist() == point().tolist()


def test_what_the_function_raises_reaches_the_caller():
    error = BrokenPipeError("from f")

    def f(x):
        raise error

    with pytest.raises(BrokenPipeError) as raised:
        subgrad.gradcheck(f, point())
    assert raised.value is error


def test_misuse_is_an_error():
    with pytest.raises(TypeError, match="PyTorch tensor or a JAX array"):
        subgrad.gradcheck(abs, [1.0])
    with pytest.raises(ValueError, match="floating"):
        subgrad.gradcheck(abs, torch.tensor([1]))
    with pytest.raises(TypeError, match="must return a tensor"):
        subgrad.gradcheck(lambda x: {"y": x}, point())
    with pytest.raises(ValueError, match="tolerance"):
        subgrad.gradcheck(abs, point(), tolerance=-1)


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SUBGRAD", str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match=r"SUBGRAD is .*absent"):
        subgrad.gradcheck(abs, point())
