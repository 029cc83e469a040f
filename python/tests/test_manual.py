"""Runs the Python blocks of the manual."""

import re
import runpy
from pathlib import Path

import pytest

import subgrad


def blocks_of(page):
    content = (Path(__file__).parents[2] / "docs" / page).read_text()
    return re.findall(r"^```python\n(.*?)^```", content, re.MULTILINE | re.DOTALL)


BLOCKS = blocks_of("python.md")


def test_the_first_kernel_is_found_to_overflow(tmp_path, run_subgrad):
    (block,) = blocks_of("engines.md")
    (tmp_path / "mine.py").write_text(block)
    done = run_subgrad("fuzz", "--cases", 1000, "-o", "findings", "--junit", "report.xml", engine="mine.py")
    assert done.returncode == 1, done.stdout
    assert '<failure message="softplus(float32[]): the result is inf' in (tmp_path / "report.xml").read_text()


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
