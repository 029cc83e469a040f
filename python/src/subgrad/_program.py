"""Finds the `subgrad` program."""

import importlib.metadata
import json
import os
import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname


def find_program() -> str:
    """The one that SUBGRAD names, else the one on the PATH, else the one built where this package came from."""
    if named := os.environ.get("SUBGRAD"):
        if found := shutil.which(named):
            return found
        raise FileNotFoundError(f"SUBGRAD is {named}, which is not a program")
    if found := shutil.which("subgrad"):
        return found
    checkout = _checkout()
    if checkout and (found := shutil.which(str(checkout / "build/release/cli/subgrad"))):
        return found
    raise FileNotFoundError(
        "the program subgrad was not found: put it on the PATH, or set SUBGRAD to it. To build it, run "
        f"'cmake --preset release && cmake --build --preset release' in {checkout or 'a checkout of subgrad'}"
    )


def _checkout() -> Path | None:
    try:
        origin = json.loads(importlib.metadata.distribution("subgrad").read_text("direct_url.json") or "{}")
    except importlib.metadata.PackageNotFoundError:
        return None
    url = urlparse(origin.get("url", ""))
    if url.scheme != "file" or "archive_info" in origin:
        return None
    folder = Path(url2pathname(url.path))
    return folder if "subdirectory" in origin else folder.parent
