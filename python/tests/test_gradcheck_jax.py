import pytest

import subgrad

jax = pytest.importorskip("jax")
jnp = jax.numpy


def with_gradient(forward, backward):
    op = jax.custom_vjp(lambda x: forward(x))
    op.defvjp(lambda x: (forward(x), x), lambda x, g: (backward(g, x),))
    return op


@pytest.mark.parametrize(("widen", "verdict"), [(True, "smooth"), (False, "right_to_precision")])
def test_a_right_gradient_passes_and_x64_stays_off(widen, verdict):
    assert subgrad.gradcheck(jax.jit(jnp.sin), jnp.array([0.5, -1.25]), widen=widen).verdict == verdict
    assert jnp.array(1.0).dtype == jnp.float32


@pytest.mark.parametrize("widen", [True, False])
def test_a_wrong_gradient_fails(widen):
    f = with_gradient(jnp.sin, lambda g, x: 1.01 * g * jnp.cos(x))
    assert subgrad.gradcheck(f, jnp.array([0.5, -1.25]), widen=widen).failed


@pytest.mark.parametrize("widen", [True, False])
def test_at_a_tie_only_a_subgradient_passes(widen):
    tied = jnp.array([2.0, 1.0, 2.0])
    assert subgrad.gradcheck(jnp.max, tied, widen=widen)
    assert subgrad.gradcheck(with_gradient(jnp.max, lambda g, x: g * (x == x.max())), tied, widen=widen).failed


def test_other_arguments_pass_through_and_results_may_be_several():
    def f(x, index, power, key):
        return x.argmax(), x[index] ** power, x * jax.random.normal(key, x.shape)

    assert subgrad.gradcheck(f, (jnp.array([0.5, -1.25]), jnp.array([1, 1]), 3, jax.random.key(0)))
