"""A JAX function under `gradcheck`."""

import contextlib
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from ._function import Function
from ._messages import Array
from ._request import Reply


def _is_floating(x: object) -> bool:
    return isinstance(x, jax.Array) and jnp.issubdtype(x.dtype, jnp.floating)


class JaxFunction(Function):
    def varied(self) -> dict[str, Array]:
        return {name: np.array(x) for name, x in self.arguments.items() if _is_floating(x)}

    def can_widen(self) -> bool:
        return any(_is_floating(x) and x.dtype != np.float64 for x in self.arguments.values())

    def evaluate(self, point: dict[str, Array], upstream: dict[str, Array], wanted: list[str]) -> Reply:
        with self._precision():
            arguments = self.arguments | {
                name: jax.device_put(x, self.arguments[name].sharding) for name, x in point.items()
            }

            def forward(varied: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
                results = self.call(arguments | varied, jax.Array)
                return {name: results[name] for name in upstream}, results

            if wanted:
                _, backward, results = jax.vjp(forward, {name: arguments[name] for name in wanted}, has_aux=True)
                (found,) = backward({name: jnp.asarray(g, results[name].dtype) for name, g in upstream.items()})
            else:
                found, results = {}, self.call(arguments, jax.Array)
        return Reply(*({name: np.asarray(x) for name, x in arrays.items()} for arrays in (results, found)))

    def _precision(self) -> Any:
        if not any(x.dtype == np.float64 for x in self.point.values()):
            return contextlib.nullcontext()
        return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)
