"""Runs the Python blocks of docs/python.md."""

import re
import runpy
from pathlib import Path

import pytest

import subgrad

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_the_block_works(block, tmp_path, run_subgrad):
    for module in re.findall(r"^import (torch|jax)", block, re.MULTILINE):
        pytest.importorskip(module)
    path = tmp_path / "block.py"
    path.write_text(block)
    defined = runpy.run_path(str(path))
    tests = [value for name, value in defined.items() if name.startswith("test_")]
    for test in tests:
        test()
    if not tests:
        assert isinstance(defined["engine"], subgrad.Engine)
        done = run_subgrad("fuzz", "--seed", 1, "--cases", 300, "-o", "findings", engine=path)
        assert done.returncode == 0, done.stdout
