"""Puts engines and functions that are written in Python under subgrad's checks. It has no tensors of its own."""

from ._engine import Engine
from ._gradcheck import Report, gradcheck
from ._request import Unsupported

__all__ = ["Engine", "Report", "Unsupported", "gradcheck"]
