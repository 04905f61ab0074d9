import os
import time

import psutil
import pytest

from napari_coseg import Cancelled, InputError, Progress
from napari_coseg._base.workers import Worker, WorkerDied, call_in_child


def test_a_worker_reports_raises_dies_and_starts_again():
    def work(progress):
        progress.report(0.5, "half")
        return os.getpid()

    def refuse(progress):
        raise InputError("no")

    seen = []
    with Worker() as worker:
        first = worker.call(work, Progress(lambda *report: seen.append(report)))
        assert first != os.getpid()
        assert seen == [(0.5, "half")]
        with pytest.raises(InputError, match="no"):
            worker.call(refuse, Progress())
        assert worker.call(work, Progress()) == first
        with pytest.raises(WorkerDied):
            worker.call(lambda progress: os._exit(1), Progress())
        second = worker.call(work, Progress())
    assert second != first
    assert not psutil.pid_exists(second)


def test_cancel_ends_a_child_that_never_checks():
    def endless(progress):
        progress.report(0.0, str(os.getpid()))
        time.sleep(600)

    children = []
    progress = Progress(lambda _, pid: children.append(int(pid)) or progress.cancel())
    with pytest.raises(Cancelled):
        call_in_child(endless, progress)
    assert not psutil.pid_exists(children[0])
