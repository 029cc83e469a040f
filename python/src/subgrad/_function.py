"""A function under `gradcheck`, as the checker sees it: from arrays to arrays, whatever its library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ._messages import Array
from ._request import Reply, as_tuple


class Function(ABC):
    """Inputs are named x0, x1, ... by their places among the arguments, and results 0, 1, ..."""

    uses_inputs = True  # false if the library can tell that no result is made from them

    def __init__(self, f: Callable[..., Any], arguments: tuple[Any, ...], *, wide: bool) -> None:
        self.f = f
        self.arguments = {f"x{place}": x for place, x in enumerate(arguments)}
        self.wide = wide  # whether all floating arguments become float64
        self.point = {name: x.astype(np.float64) if wide else x for name, x in self.varied().items()}

    @abstractmethod
    def varied(self) -> dict[str, Array]:
        """The values of the arguments to differentiate."""

    @abstractmethod
    def can_widen(self) -> bool:
        """Whether a floating argument is narrower than float64."""

    @abstractmethod
    def evaluate(self, point: dict[str, Array], upstream: dict[str, Array], wanted: list[str]) -> Reply:
        """All results at the point, and the wanted gradients."""

    def call(self, arguments: dict[str, Any], tensor: type) -> dict[str, Any]:
        """The results that are tensors."""
        returned = self.f(*arguments.values())
        results = [y for y in as_tuple(returned) if y is not None and not isinstance(y, int | float | str)]
        if not results or not all(isinstance(y, tensor) for y in results):
            raise TypeError(f"f must return a tensor or a flat sequence of tensors, not this {type(returned).__name__}")
        return {str(place): y for place, y in enumerate(results)}
