"""Executors, and runs that are killed, starved of disk or given bad files."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import wlpeaks as wl
from helpers import assert_same, listening
from wlpeaks._runtime.outputs import exclusive
from wlpeaks.io.maps import Files
from wlpeaks.suites import suite as suite_module

WLPEAKS = [sys.executable, "-m", "wlpeaks"]
NOISY = {"measures": ["height", "sobel@2", "power"], "survey": "lsst", "seed": 4}
NOISY_OPTIONS = [*(f"--measure={name}" for name in NOISY["measures"]), "--survey=lsst", "--seed=4"]
OWN = "import numpy as np\ndef spread(maps): return np.nanstd(maps, axis=(1, 2))"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def own(tmp_path_factory):
    """The option for a statistic in a file that no worker can import."""
    path = tmp_path_factory.mktemp("own") / "own.py"
    path.write_text(OWN)
    return f"--measure={path}:spread"


def assert_has_own(path, expected, suite):
    found = wl.Summaries.load(path)
    assert_same(found.select(*expected.blocks), expected)
    spread = wl.custom(lambda maps: maps.std(axis=(1, 2)), "spread")
    assert_same(found.select("spread"), wl.measure(suite, **NOISY | {"measures": spread}))


@pytest.fixture(scope="module")
def expected(suite_folder):
    return wl.measure(wl.open_suite(suite_folder), **NOISY, threads=1)


@pytest.fixture
def folder(suite_folder, tmp_path):
    return shutil.copytree(suite_folder, tmp_path / "suite")


def spawned(workers=2):
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


def test_threads_and_processes_give_the_same(suite_folder, expected, tmp_path):
    suite = wl.open_suite(suite_folder)
    assert_same(wl.measure(suite, **NOISY, threads=3), expected)
    with spawned() as pool:
        assert_same(wl.measure(suite, **NOISY, executor=pool), expected)
        mine = {"measures": lambda maps: maps.max(axis=1), "survey": "lsst"}
        assert_same(wl.measure(suite, **mine, executor=pool), wl.measure(suite, **mine))
        how = {
            "measures": "height",
            "n_maps": 3,
            "surveys": 50,
            "estimator": "template",
            "protocol": "held-out",
        }
        assert (
            wl.forecast(suite, **how, executor=pool)["height"].rmse
            == wl.forecast(suite, **how)["height"].rmse
        )
        wl.simulate(wl.mock_suite(1, 3, pixels=64, field_deg=0.5), tmp_path, executor=pool)
    assert [
        p.read_bytes() == (suite_folder / p.relative_to(tmp_path)).read_bytes()
        for p in tmp_path.glob("*/*")
    ] == [True] * 3


@pytest.mark.slow
def test_mpi_ranks_give_the_same(suite_folder, expected, own, tmp_path):
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not mpiexec:
        pytest.skip("there is no mpiexec")
    command = [
        mpiexec,
        "-n",
        "3",
        *WLPEAKS,
        "measure",
        suite_folder,
        "-o",
        tmp_path / "a.h5",
        *NOISY_OPTIONS,
        own,
        "--mpi",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "") and json.loads(done.stdout)["maps"] == 160
    assert_has_own(tmp_path / "a.h5", expected, wl.open_suite(suite_folder))
    again = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert again.returncode and again.stderr.count("exists") == 1


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same(run, suite_folder, expected, own, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path),
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        run(
            "measure",
            suite_folder,
            "-o",
            tmp_path / "a.h5",
            *NOISY_OPTIONS,
            own,
            "--dask",
            cluster.scheduler_address,
        )
    assert_has_own(tmp_path / "a.h5", expected, wl.open_suite(suite_folder))


@pytest.mark.slow
@pytest.mark.parametrize("job", ["measure", "simulate"])
def test_20_kills_lose_nothing_and_corrupt_nothing(
    suite_folder, expected, tmp_path, monkeypatch, rng, job
):
    monkeypatch.setattr(suite_module, "_CHUNK_MAPS", 1)
    mocks = wl.mock_suite([(0.26, 0.8), (0.2, 0.6)], 40, pixels=64, field_deg=0.5)
    output, how = (
        tmp_path / "out",
        {"measures": expected.pipeline.statistics, "survey": "lsst", "seed": 4},
    )

    def work(threads=2):
        if job == "simulate":
            return wl.simulate(mocks, output, threads=threads)
        return wl.measure(wl.open_suite(suite_folder), **how, output=output, threads=threads)

    def doomed(loads, calls):
        """Die a random number of function calls after a few maps, and never get to the end."""
        source = Files if job == "measure" else type(mocks[0].source)
        load, loaded, called = source.load, itertools.count(), itertools.count()

        def die(*_):
            os.kill(os.getpid(), signal.SIGKILL)

        def counted_load(self, item):
            if (number := next(loaded)) == loads:
                sys.setprofile(lambda *_: next(called) >= calls and die())
            elif number == loads + 2:
                die()
            return load(self, item)

        source.load = counted_load
        work(threads=1)

    for _ in range(20):
        calls = np.exp(rng.uniform(0, 10))
        child = multiprocessing.get_context("fork").Process(
            target=doomed, args=(rng.integers(1, 4), calls)
        )
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL
    if job == "simulate":
        assert list(output.glob("*/*.fits"))
        with pytest.raises(wl.InputError, match="not completely written"):
            wl.open_suite(output)
        work()
        written = [path for path in output.rglob("*") if path.is_file()]
        assert [
            p.read_bytes() == (suite_folder / p.relative_to(output)).read_bytes() for p in written
        ] == [True] * 80
    else:
        notes = []
        with listening(notes):
            work()
        assert_same(wl.Summaries.load(output), expected)
        assert "Carrying on" in notes[0] and list(tmp_path.iterdir()) == [output]


def test_a_corrupt_map_keeps_the_work_and_a_changed_one_is_measured_again(
    folder, tmp_path, monkeypatch
):
    paths, how = (
        sorted(folder.glob("*/*")),
        {"measures": "height", "bins": np.linspace(-0.1, 0.3, 9), "threads": 1},
    )
    intact = paths[-1].read_bytes()
    paths[-1].write_bytes(intact[:5000])
    with pytest.raises(wl.InputError, match="0040r.fits: it is truncated"):
        wl.measure(wl.open_suite(folder), **how, output=tmp_path / "a.h5")
    with pytest.raises(wl.InputError, match="different seed.*overwrite=True"):
        wl.measure(wl.open_suite(folder), **how, output=tmp_path / "a.h5", seed=1)
    with pytest.warns(wl.DataWarning, match="1 unreadable"):
        partial = wl.measure(wl.open_suite(folder), **how, skip_unreadable=True)
    assert partial.n_maps == 159 and paths[-1].name in partial.skipped[0]

    paths[-1].write_bytes(intact)
    paths[0].write_bytes(paths[1].read_bytes())
    unbroken, loaded, load = wl.measure(wl.open_suite(folder), **how), set(), Files.load
    monkeypatch.setattr(
        Files, "load", lambda files, item: loaded.add(Path(item).parent) or load(files, item)
    )
    assert_same(wl.measure(wl.open_suite(folder), **how, output=tmp_path / "a.h5"), unbroken)
    assert loaded == {paths[0].parent, paths[-1].parent}


@pytest.mark.parametrize("on_an_executor", [False, True])
def test_tasks_are_saved_while_an_earlier_one_still_runs(suite_folder, tmp_path, on_an_executor):
    suite, seen = wl.open_suite(suite_folder), []
    journal = f"{(tmp_path / 'a.h5.partial').as_uri()}?mode=ro&vfs=unix-none"

    class Slow(Files):
        def load(self, item):
            """The first task ends only when another process could find the three others."""
            for _ in range(6000 * (item == suite[0].items[1])):
                with suppress(sqlite3.Error), closing(sqlite3.connect(journal, uri=True)) as saved:
                    seen.append(saved.execute("SELECT count(*) FROM tasks").fetchone()[0])
                if 3 in seen:
                    break
                threading.Event().wait(0.02)
            return super().load(item)

    slow = wl.Suite([replace(model, source=Slow()) for model in suite], "slow")
    with ThreadPoolExecutor(2) as pool:
        how = {"executor": pool} if on_an_executor else {"threads": 2}
        found = wl.measure(slow, "height", bins=[0, 1], output=tmp_path / "a.h5", **how)
    assert seen[-1] == 3
    assert_same(found, wl.measure(suite, "height", bins=[0, 1]))


def test_a_failed_task_does_not_lose_the_later_ones(folder, tmp_path):
    path = sorted(folder.glob("*/*"))[5]
    intact, gate = path.read_bytes(), threading.Barrier(4)
    path.write_bytes(b"")

    class Together(Files):
        def fetch(self, items):
            gate.wait()  # All four tasks are under way.
            return iter(items)

    suite, notes = wl.open_suite(folder), []
    how = {"measures": "height", "bins": [0, 1], "output": tmp_path / "a.h5", "threads": 4}
    with pytest.raises(wl.InputError, match=path.name):
        wl.measure(wl.Suite([replace(model, source=Together()) for model in suite], "a"), **how)
    path.write_bytes(intact)
    with listening(notes):
        wl.measure(suite, **how)
    assert notes == ["Carrying on: 3 of 4 parts are already done"]


def test_damaged_work_in_a_journal_is_done_again(folder, tmp_path):
    last, how = sorted(folder.glob("*/*"))[-2], {"measures": "height", "threads": 1, "bins": [0, 1]}
    intact = last.read_bytes()
    last.write_bytes(b"")
    with pytest.raises(wl.InputError):
        wl.measure(wl.open_suite(folder), **how, output=tmp_path / "a.h5")
    last.write_bytes(intact)
    expected, journal = wl.measure(wl.open_suite(folder), **how), tmp_path / "a.h5.partial"
    counts = expected.values[0][:4].tobytes()
    assert counts in journal.read_bytes()
    journal.write_bytes(journal.read_bytes().replace(counts, bytes(len(counts))))
    assert_same(wl.measure(wl.open_suite(folder), **how, output=tmp_path / "a.h5"), expected)


def test_slurm_tasks_that_are_alone_in_mpi(suite_folder, tmp_path):
    pytest.importorskip("mpi4py")
    command = [*WLPEAKS, "measure", suite_folder, "-o", tmp_path / "a.h5", "--mpi"]
    for tasks, status in [("8", 1), ("1", 0)]:
        settings = os.environ | {"SLURM_STEP_NUM_TASKS": tasks}
        done = subprocess.run(command, capture_output=True, text=True, env=settings)
        assert (done.returncode, (tmp_path / "a.h5").exists()) == (status, not status)
        assert done.stderr.count("\n") == done.stderr.count("alone in MPI") == status


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no workers", "was lost"])
def test_an_empty_or_lost_dask_cluster(suite_folder, tmp_path, fault):
    distributed = pytest.importorskip("distributed")
    patience = {
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s" if fault == "no workers" else "1h"
    }
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        command = [
            *WLPEAKS,
            "measure",
            suite_folder,
            "-o",
            tmp_path / "a.h5",
            "--dask",
            cluster.scheduler_address,
        ]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | patience
        ) as child:
            assert "Waiting" in child.stderr.readline()
            if fault == "was lost":
                cluster.close()
            lines = child.stderr.readlines()
    assert child.returncode == 1 and fault in lines[0] and len(lines) == 1, lines


def test_two_runs_cannot_share_an_output(run, suite_folder, tmp_path):
    with exclusive(tmp_path / "a.h5"):
        assert "another run" in run("measure", suite_folder, "-o", tmp_path / "a.h5", fails=True)[1]


@pytest.mark.parametrize("limit", [8_000, 20_000, 40_000])
def test_a_full_disk_gives_one_line_and_the_run_carries_on(suite_folder, expected, tmp_path, limit):
    command = ["measure", str(suite_folder), "-o", str(tmp_path / "a.h5"), *NOISY_OPTIONS]
    code = (
        f"import resource as r, wlpeaks.cli as c; r.setrlimit(r.RLIMIT_FSIZE, ({limit},) "
        f"* 2); c.main({command})"
    )
    done = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and "cannot write" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "a.h5").exists()
    assert_same(
        wl.measure(wl.open_suite(suite_folder), **NOISY, output=tmp_path / "a.h5"), expected
    )


class Fatal(Files):
    def load(self, item):
        if "Om0.450" in item and multiprocessing.parent_process():
            os._exit(1)
        return super().load(item)


def test_a_dead_worker_keeps_the_finished_work(suite_folder, expected, tmp_path):
    suite, how = (
        wl.open_suite(suite_folder),
        NOISY | {"measures": expected.pipeline.statistics, "output": tmp_path / "a.h5"},
    )
    fatal = wl.Suite([replace(model, source=Fatal()) for model in suite], "fatal")
    with spawned(1) as pool, pytest.raises(RuntimeError, match="a worker died"):
        wl.measure(fatal, **how, executor=pool)
    assert (tmp_path / "a.h5.partial").exists()
    assert_same(wl.measure(suite, **how), expected)
