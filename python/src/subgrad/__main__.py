"""`python -m subgrad NAME` serves a built-in engine, and `python -m subgrad FILE.py` the one that a file defines."""

import importlib.util
import os
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from . import _server, engines
from ._engine import Engine


def _serve_file(path: Path) -> NoReturn:
    spec = importlib.util.spec_from_file_location("__subgrad_engine__", path)
    if not path.is_file() or spec is None or spec.loader is None:
        _server.refuse(f"there is no file {path}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv = [str(path)]
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        traceback.print_exc()
        _server.refuse(f"{path} cannot be imported: {_server.describe(error)}")
    found = {value: name for name, value in vars(module).items() if isinstance(value, Engine)}
    if not found:
        _server.refuse(f'{path} defines no engine; it needs a line such as engine = subgrad.Engine("mine")')
    if len(found) > 1:
        _server.refuse(f"{path} must define one engine, but it has {' and '.join(found.values())}")
    next(iter(found)).serve()


def main() -> NoReturn:
    _server.descriptor()
    if len(sys.argv) != 2:
        _server.refuse("python -m subgrad takes the name of one engine, or a .py file")
    # -m puts the current folder first, where a stray jax.py would hide the real one.
    if sys.path[0] == os.getcwd():
        del sys.path[0]
    if sys.argv[1].endswith(".py"):
        _serve_file(Path(sys.argv[1]))
    engines.serve(sys.argv[1])


if __name__ == "__main__":
    main()
