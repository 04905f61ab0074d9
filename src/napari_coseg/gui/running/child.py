"""Calling a function in a child process, for libraries that hold the GIL or exit on failure.

This is a plain subprocess, because `multiprocessing` would run the user's script a second time.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import IO, Any

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import SMALLER_INPUT
from napari_coseg._base.progress import Progress


def call_in_child(function: Callable[..., Any], progress: Progress) -> Any:
    """`function(progress=...)` in a fresh process, which is killed on Cancel."""
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with ThreadPoolExecutor(1) as pool:
        talk = pool.submit(_talk, child, function, progress)
        while wait([talk], timeout=0.02).not_done and not progress.cancelled:
            pass
        child.kill()
    with contextlib.suppress(OSError), child:  # closes the pipes, and reaps the process
        pass
    progress.check()
    return talk.result()


def _talk(child: Any, function: Callable[..., Any], progress: Progress) -> Any:
    try:
        _send(child.stdin, function)
        while (message := pickle.load(child.stdout))[0] == "progress":
            progress.report(*message[1])
    except (EOFError, OSError, pickle.UnpicklingError):
        raise InputError(
            f"The solver's process stopped, most likely for lack of memory. {SMALLER_INPUT}"
        ) from None
    if message[0] == "error":
        raise message[1]
    return message[1]


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, protocol=5)  # arrays go to the pipe without a copy
    pipe.flush()


def _serve() -> None:
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what native libraries print must stay out of the pipe
    lock = threading.Lock()

    def report(fraction: float, message: str) -> None:
        with lock:
            _send(pipe, ("progress", (fraction, message)))

    try:
        answer = "value", pickle.load(sys.stdin.buffer)(progress=Progress(report))
    except Exception as error:
        answer = "error", error
    _send(pipe, answer)


if __name__ == "__main__":
    _serve()
