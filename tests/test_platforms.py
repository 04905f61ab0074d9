"""Machines as users have them: limited, without PyMaxflow, or with a damaged cache."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core import caching
from scipy import optimize

from napari_coseg import InputError, PairEnergy, solve, solve_tolerance
from napari_coseg._base import memory
from napari_coseg._base.jit import kernel

ENERGY = PairEnergy.from_arrays(([-1.0, -1.0], [-1.0]), ([0], [0]), ([0, 1], [0]), 2.0)


def test_without_pymaxflow_only_its_engine_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "maxflow", None)
    assert solve(ENERGY).energy == 1
    with pytest.raises(InputError, match="Use the numba engine"):
        solve(ENERGY, engine="pymaxflow")


def test_a_solution_from_highs_that_breaks_the_limits_is_not_believed(monkeypatch):
    milp = optimize.milp

    def faulty_presolve(*arguments, options, **keywords):
        answer = milp(*arguments, options=options, **keywords)
        if options["presolve"]:
            answer.x[:] = 1
        return answer

    monkeypatch.setattr(optimize, "milp", faulty_presolve)
    assert solve_tolerance(ENERGY, 0).labels[0].tolist() == [True, False]


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(1) == 2


def test_a_kernel_runs_on_a_full_disk(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", full)
    assert kernel(lambda x: x + 2)(1) == 3


def test_two_processes_compile_a_kernel_once(tmp_path):
    code = "from napari_coseg._base.jit import kernel\n@kernel\ndef total(x):\n    return x.sum()\n"
    code += "import numpy\ntotal(numpy.ones(3))\nprint(sum(total.stats.cache_hits.values()))"
    (script := tmp_path / "script.py").write_text(code)
    both = [subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) for _ in "12"]
    assert sorted(int(each.communicate()[0]) for each in both) == [0, 1]


@pytest.mark.parametrize(("suffix", "kept"), [("nbi", 0), ("nbc", 0), ("nbi", 40), ("nbc", 999)])
def test_a_damaged_cache_is_rebuilt(suffix, kept, tmp_path, monkeypatch):
    name = f"cached_{suffix}_{kept}"
    (tmp_path / f"{name}.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    function = importlib.import_module(name).double
    kernel(function)(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    assert kernel(function)(2) == 4
    later = kernel(function)
    assert later(3) == 6 and sum(later.stats.cache_hits.values()) == 1


@pytest.mark.parametrize(
    ("line", "root", "limit", "entry"),
    [
        ("0::", "", "memory.max", "anon"),
        ("4:memory:", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_an_enclosing_job_counts(line, root, limit, entry, tmp_path, monkeypatch):
    job = tmp_path / root / "slurm/job_7"
    (job / "step_0").mkdir(parents=True)
    for group, value in (job, "50000000"), (job / "step_0", "max"):
        (group / limit).write_text(value)
        (group / "memory.stat").write_text(f"file 40000000\n{entry} 10000000\n")
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}/slurm/job_7/step_0\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available_memory() == 40_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_ulimit_counts():
    script = "from napari_coseg._base.memory import available_memory as a; print(a())"
    command = ["sh", "-c", 'ulimit -v 400000; exec "$0" -c "$1"', sys.executable, script]
    assert 10**8 < np.int64(subprocess.check_output(command)) < 400_000 * 1024


def test_a_brain_gives_the_same_result_on_any_number_of_blas_threads():
    script = (
        "import napari_coseg as nc; r = nc.cosegment(nc.brain_phantom_pair((54, 64, 48)).patient);"
        "print(r.to_atlas[0].tolist(), r.residual_volume)"
    )
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": threads}
        )
        for threads in "12"
    )
    assert one == two
