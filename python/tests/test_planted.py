"""The fuzzer on a NumPy engine, with and without each of its planted bugs."""

import json
import math
from pathlib import Path

import planted
import pytest

ENGINE = Path(planted.__file__)


def test_the_right_engine_gives_no_alarm(run_subgrad, monkeypatch):
    monkeypatch.delenv("PLANTED", raising=False)
    done = run_subgrad("fuzz", "--cases", 10_000, "--timeout", 120, "-o", "findings", engine=ENGINE)
    assert done.returncode == 0, done.stdout
    assert "10000 cases" in done.stdout


@pytest.mark.parametrize("name", planted.BUGS)
def test_a_bug_is_found_and_shrunk_to_a_case_that_shows_it(name, run_subgrad, monkeypatch, tmp_path):
    monkeypatch.setenv("PLANTED", name)
    op = planted.BUGS[name].op
    timeout = ("--timeout", 3 if name.endswith("hang") else 120)
    done = run_subgrad("fuzz", "--op", op, "--cases", 1000, *timeout, "-o", "findings", engine=ENGINE)
    assert done.returncode == 1, done.stdout
    path = min((tmp_path / "findings").glob(f"{op}-*.json"))
    (case,) = json.loads(path.read_text())["cases"]
    assert [step["op"] for step in case["steps"]] == [op]
    if not name.endswith(("hang", "crash", "trap")):  # how far those get depends on how fast Python starts
        assert sum(math.prod(x["shape"]) for x in case["inputs"].values()) <= 200
    assert run_subgrad("replay", path, "--any-subgradient", *timeout, engine=ENGINE).returncode == 1
    monkeypatch.delenv("PLANTED")
    assert run_subgrad("replay", path, "--any-subgradient", engine=ENGINE).returncode == 0
