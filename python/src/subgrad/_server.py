"""The engine's side of the socket: a greeting, then a reply to each request."""

import contextlib
import io
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NoReturn, cast

import numpy as np

from ._messages import Message, receive, send
from ._request import Reply, Request, Unsupported

USAGE = """\
This is an engine for subgrad, which starts it for you. Name it with --engine:

  subgrad replay CASES --engine NAME_OR_FILE.py [--python PROGRAM]
  subgrad fuzz -o findings --engine NAME_OR_FILE.py [--python PROGRAM]
"""

Answer = Callable[[Request], Reply]


def descriptor() -> int:
    """The socket to subgrad. A process that subgrad did not start is told how to use it, and ends."""
    number = os.environ.get("SUBGRAD_ENGINE_FD", "")
    if not number.isdecimal():
        print(USAGE, end="", file=sys.stderr)
        sys.exit(2)
    return int(number)


def serve(greeting: dict[str, Any], answer: Answer) -> NoReturn:
    """Answers requests until subgrad hangs up, and then ends the process."""
    with contextlib.suppress(BrokenPipeError, ConnectionResetError), _connect() as stream:
        send(stream, Message(greeting))
        while (message := receive(stream)) is not None:
            send(stream, _reply(answer, Request.parse(message)))
    sys.exit(0)


def refuse(reason: str) -> NoReturn:
    """Tells subgrad why the engine cannot start."""
    with _connect() as stream:
        send(stream, Message({"error": reason}))
    sys.exit(1)


def describe(error: BaseException) -> str:
    """The type and message of an exception, and the line of the engine's own code that led to it."""
    text = f"{type(error).__name__}: {str(error).strip()}".removesuffix(": ")
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_plumbing(frame.filename)]
    if not theirs:
        return text
    place = [frame for frame in theirs if frame.filename == theirs[0].filename][-1]
    return f"{text} ({Path(place.filename).name}:{place.lineno}, in {place.name})"


def _is_plumbing(file: str) -> bool:
    return file.startswith("<") or file == contextlib.__file__ or Path(file).parent == Path(__file__).parent


def _connect() -> IO[bytes]:
    # As a plain file, since on Windows it is a pipe.
    number = descriptor()
    os.set_inheritable(number, False)
    return cast(IO[bytes], io.BufferedRWPair(io.FileIO(number, "r"), io.FileIO(number, "w", closefd=False)))


def _reply(answer: Answer, request: Request) -> Message:
    try:
        with np.errstate(all="ignore"):  # overflows and NaNs are what the tests are made of
            return answer(request).message()
    except Unsupported as reason:
        return Message({"status": "unsupported", "message": str(reason)})
    except Exception as error:
        return Message({"status": "error", "message": describe(error)})
    finally:
        sys.stdout.flush()  # so that what the engine printed is there if the next request crashes it
