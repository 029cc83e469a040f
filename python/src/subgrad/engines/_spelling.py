"""What several libraries lack, spelled once in the few ops that they all have."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._request import is_floating

Tensor = Any
Attrs = dict[str, Any]  # without those that are not given
Op = Callable[..., Any]  # takes the attributes, then the inputs


def names(text: str) -> list[str]:
    return text.split()


REDUCTIONS = names("sum mean prod logsumexp var stddev norm any all reduce_min reduce_max")


def plain(f: Callable[..., Tensor]) -> Op:
    return lambda _, *inputs: f(*inputs)


def same_names(module: object, ops: str) -> dict[str, Op]:
    return {name: plain(getattr(module, name)) for name in names(ops)}


def from_start(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise IndexError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_in(a: Attrs, x: Tensor) -> list[int]:
    return [from_start(axis, len(x.shape)) for axis in a.get("axes", range(len(x.shape)))]


def along(x: Tensor, axis: int, index: Any) -> Tensor:
    return x[(slice(None),) * from_start(axis, len(x.shape)) + (index,)]


def sliced(a: Attrs, x: Tensor) -> Tensor:
    return along(x, a["axis"], slice(a.get("start"), a.get("stop"), a["step"]))


def swapped_axes(a: Attrs, x: Tensor) -> list[int]:
    """The permutation of `transpose`."""
    axes = list(range(len(x.shape)))
    axes[a["axis0"]], axes[a["axis1"]] = axes[a["axis1"]], axes[a["axis0"]]
    return axes


def limit(dtype: str, upper: bool) -> float:
    if dtype == "bool":
        return upper
    if is_floating(dtype):
        return math.inf if upper else -math.inf
    return np.iinfo(dtype).max if upper else np.iinfo(dtype).min


def _identity(scan: str, dtype: str) -> float:
    return {"cumsum": 0, "cumprod": 1}.get(scan, limit(dtype, upper=scan == "cummin"))


@dataclass(frozen=True)
class Library:
    """Dtypes go by subgrad's names."""

    dtype: Callable[[Tensor], str]
    cast: Callable[[Tensor, str], Tensor]
    full: Callable[[list[int], float, str], Tensor]
    reshape: Callable[[Tensor, list[int]], Tensor]
    permute: Callable[[Tensor, list[int]], Tensor]
    broadcast_to: Callable[[Tensor, list[int]], Tensor]
    flip: Callable[[Tensor, list[int]], Tensor]
    concat: Callable[[Sequence[Tensor], int], Tensor]
    where: Callable[[Tensor, Tensor, Tensor], Tensor]

    def views(self) -> dict[str, Op]:
        """The ops that these functions already are."""
        return {
            "cast": lambda a, x: self.cast(x, a["dtype"]),
            "reshape": lambda a, x: self.reshape(x, a["shape"]),
            "permute": lambda a, x: self.permute(x, axes_in(a, x)),
            "transpose": lambda a, x: self.permute(x, swapped_axes(a, x)),
            "broadcast_to": lambda a, x: self.broadcast_to(x, a["shape"]),
            "slice": sliced,
            "flip": lambda a, x: self.flip(x, axes_in(a, x)),
            "concat": lambda a, *parts: self.concat(parts, a["axis"]),
            "where": plain(self.where),
        }

    def in_dtype(self, a: Attrs, x: Tensor) -> Tensor:
        """For a reduction or a scan that has no option `dtype`."""
        return self.cast(x, a["dtype"]) if "dtype" in a else x

    def merged(self, a: Attrs, x: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        """A reduction over several axes, from one over the last."""
        shape, axes = list(x.shape), sorted(axes_in(a, x))
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        count = math.prod(shape[axis] for axis in axes)
        y = reduce(self.reshape(self.permute(x, kept + axes), [*(shape[axis] for axis in kept), count]))
        return self.reshape(y, [1 if axis in axes else n for axis, n in enumerate(shape)]) if a["keepdims"] else y

    def over_no_axes(self, reduction: Op) -> Op:
        """For a library in which an empty list of axes means all of them."""

        def op(a: Attrs, x: Tensor) -> Tensor:
            if a.get("axes") != []:
                return reduction(a, x)
            return reduction(a | {"axes": [-1], "keepdims": False}, self.reshape(x, [*x.shape, 1]))

        return op

    def scan(self, name: str, f: Op, *, reverses: bool = False) -> Op:
        """Adds `exclusive` to a scan, and `reverse` unless it `reverses` by itself."""

        def inclusive(a: Attrs, x: Tensor) -> Tensor:
            if reverses or not a["reverse"]:
                return f(a, x)
            return self.flip(f(a, self.flip(x, [a["axis"]])), [a["axis"]])

        def op(a: Attrs, x: Tensor) -> Tensor:
            axis = from_start(a["axis"], len(x.shape))
            a = a | {"axis": axis}
            if not a["exclusive"] or x.shape[axis] == 0:
                return inclusive(a, x)
            rest = inclusive(a, along(x, axis, slice(1, None) if a["reverse"] else slice(-1)))
            dtype = self.dtype(rest)
            first = self.full([*x.shape[:axis], 1, *x.shape[axis + 1 :]], _identity(name, dtype), dtype)
            return self.concat([rest, first] if a["reverse"] else [first, rest], axis)

        return op

    def placed(self, f: Callable[[Tensor, Tensor], Tensor]) -> Op:
        """Adds the `axis` of `minimum` and `maximum`, at which the operand of lower rank starts."""

        def op(a: Attrs, *pair: Tensor) -> Tensor:
            low, high = sorted(len(x.shape) for x in pair)
            if "axis" not in a or list(pair[0].shape) == list(pair[1].shape):
                return f(*pair)
            ones = [1] * (high - low - from_start(a["axis"], high - low + 1))
            return f(*(self.reshape(x, [*x.shape, *ones]) if len(x.shape) < high else x for x in pair))

        return op

    def indices(self, index: Tensor, size: int) -> Tensor:
        """Indices as int64, with the negative ones counted from the end."""
        index = self.cast(index, "int64") if "int" in self.dtype(index) else index
        return self.where(index < 0, index + size, index)

    def aligned(self, a: Attrs, x: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs of `take_along_axis`, broadcast along the other axes and with no negative index."""
        axis = from_start(a["axis"], len(x.shape))
        if len(index.shape) != len(x.shape):
            raise ValueError("the indices must have the rank of x")
        shape = np.broadcast_shapes(*((*t.shape[:axis], 1, *t.shape[axis + 1 :]) for t in (x, index)))
        x, index = (self.broadcast_to(t, [*shape[:axis], t.shape[axis], *shape[axis + 1 :]]) for t in (x, index))
        return x, self.indices(index, x.shape[axis])
