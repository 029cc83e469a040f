"""The tests run the real program, which they find as `subgrad.gradcheck` does."""

import json
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest

from subgrad._program import find_program


@pytest.fixture
def run_subgrad(tmp_path):
    """Runs a command of the program on an engine, in a folder of its own."""

    def run(*arguments, engine):
        command = [find_program(), *map(str, arguments), "--engine", str(engine), "--python", sys.executable]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=tmp_path, text=True, timeout=600, **output)

    return run


@pytest.fixture
def replay(run_subgrad, tmp_path):
    """Replays cases, and gives the outcome of each by its name: "passed", or the kind and text of its JUnit entry."""

    def run(engine, *cases):
        (tmp_path / "cases.json").write_text(json.dumps({"version": 1, "cases": cases}))
        done = run_subgrad("replay", "cases.json", "--any-subgradient", "--junit", "junit.xml", engine=engine)
        assert (tmp_path / "junit.xml").exists(), done.stdout
        outcomes = {}
        for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase"):
            marks = [mark for mark in case if mark.tag in ("failure", "error", "skipped")]
            texts = [f"{mark.tag}: {mark.get('message', '')} {mark.text or ''}" for mark in marks]
            outcomes[case.get("name")] = "".join(texts) or "passed"
        return outcomes

    return run


@pytest.fixture
def engine_file(tmp_path):
    """Writes a file in which `np`, `subgrad` and `engine` are already defined."""

    def write(code):
        path = tmp_path / "kernels" / "mine.py"
        path.parent.mkdir(exist_ok=True)
        start = 'import numpy as np, subgrad\nengine = subgrad.Engine("mine", version="0.3")\n'
        path.write_text(start + textwrap.dedent(code))
        return path

    return write
