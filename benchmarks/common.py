"""What the benchmarks share: the data folder, scores, timing and tables."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DATA = Path(os.environ.get("COSEG_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Measurement:
    seconds: float
    added_mb: float  # peak resident memory above that before the work
    process_mb: float  # peak resident memory of the whole process
    value: Any


def measure(prepare: Callable[..., Callable[[], Any]], *args: Any, repeats: int = 3) -> Measurement:
    """Best time and first-run peak memory of the work that `prepare(*args)` returns.

    It runs in a fresh process. `prepare` loads inputs and compiled code, and is not timed.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_here, prepare, args, repeats).result()


def _measure_here(prepare: Callable[..., Any], args: tuple[Any, ...], repeats: int) -> Measurement:
    work = prepare(*args)
    Path("/proc/self/clear_refs").write_text("5")  # restarts Linux's peak counter
    before = _status_mb("VmRSS")
    seconds, value = timed(work)
    peak = _status_mb("VmHWM")
    seconds = min([seconds, *(timed(work)[0] for _ in range(repeats - 1))])
    return Measurement(seconds, peak - before, peak, value)


def _status_mb(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    both = np.count_nonzero(found & truth)
    return 2 * both / max(np.count_nonzero(found) + np.count_nonzero(truth), 1)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A Markdown table, printed row by row as the rows are computed."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
