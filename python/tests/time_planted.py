"""Prints how long the fuzzer takes to find and shrink each planted bug, when it draws all of the engine's ops."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time

import planted

from subgrad._program import find_program


def first_failure(name, seed):
    with tempfile.TemporaryDirectory() as folder:
        command = [find_program(), "fuzz", "--engine", planted.__file__, "--python", sys.executable, "-o", folder]
        start = time.monotonic()
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([*command, "--seed", str(seed)], env=os.environ | {"PLANTED": name}, **output) as fuzzer:
            found = fuzzer.stdout.readline().startswith("FAILED")
            line = fuzzer.stdout.readline().strip() if found else "not found"
            seconds = time.monotonic() - start
            fuzzer.send_signal(signal.SIGINT)
            fuzzer.communicate()
    return f"{seconds:5.1f} s  {name}: {line}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    for name in planted.BUGS:
        print(first_failure(name, seed), flush=True)
