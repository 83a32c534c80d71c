import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treelevel as tl
from treelevel.amplitudes import FunctionAmplitude
from treelevel.errors import InputError
from treelevel.surrogate.adaptive import read_evaluations
from treelevel.surrogate.adaptive.evaluator import TaskSize

LINE = {"x": (0, 1)}
GRID = np.linspace(0, 1, 101)[:, None]

# Logs each point when its value is ready, and kills itself as it starts on the 61st.
KILLED = """
import os, signal, time
import treelevel as tl
from treelevel.surrogate.adaptive import evaluator

evaluator._TASK_SECONDS = 0  # as for an amplitude that takes seconds

def amplitude(x):
    with open("calls.log", "a+") as log:
        log.seek(0)
        if len(log.readlines()) == 60 and not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        print(repr(x), file=log)
    return 1 / (1 + 50 * x * x)

model = tl.Surrogate.from_amplitude(
    amplitude, domain={"x": (-1, 1)}, tolerance=1e-6, store="values", n_jobs=1
)
print(model.training_["n_calls"])
"""


def test_a_killed_run_goes_on_and_computes_nothing_twice(tmp_path):
    def run():
        command = [sys.executable, "-c", KILLED]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)

    assert run().returncode == -signal.SIGKILL
    assert len(read_evaluations(tmp_path / "values")["x"]) == 60
    n_calls = int(run().stdout)
    points = (tmp_path / "calls.log").read_text().split()
    assert 60 < len(points) == len(set(points)) == n_calls


# A worker kills the main process, once, while the other worker is busy too.
KILLED_FROM_A_WORKER = """
import os, signal, time
import treelevel as tl

def amplitude(x):
    with open("calls.log", "a+") as log:
        print(repr(x), file=log)
        log.seek(0)
        if len(log.readlines()) > 10 and not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(0.11)
    return 1 / (1 + 9 * x * x)

tl.Surrogate.from_amplitude(amplitude, domain={"x": (0, 1)}, max_calls=40, store="values", n_jobs=2)
"""


def test_a_kill_with_two_workers_loses_only_their_points_and_leaves_no_process(tmp_path):
    def run():
        # The pipes close only when the workers have ended too.
        command = [sys.executable, "-c", KILLED_FROM_A_WORKER]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=200)
        return done.returncode, np.loadtxt(tmp_path / "calls.log")

    status, before = run()
    stored = read_evaluations(tmp_path / "values")["x"]
    assert status == -signal.SIGKILL
    assert len(stored) >= len(before) - 2
    status, calls = run()
    assert status == 0
    assert not np.isin(calls[len(before) :], stored).any()
    assert set(read_evaluations(tmp_path / "values")["x"]) == set(calls)


def exponential(X, rate=1.0):
    return np.exp(np.sin(rate * X[:, 0]))


def test_a_store_belongs_to_its_parameters_and_code(tmp_path):
    def train(function=exponential, **settings):
        amplitude = FunctionAmplitude(function, LINE, **settings)
        return tl.Surrogate.from_amplitude(amplitude, max_calls=60, store=tmp_path / "s", n_jobs=1)

    first = train(parameters={"rate": 2.0})
    np.testing.assert_array_equal(
        train(parameters={"rate": 2.0}).predict(GRID), first.predict(GRID)
    )
    with pytest.raises(InputError, match=r"computed with rate = 2.0 \(now 3.0\)"):
        train(parameters={"rate": 3.0})
    with pytest.raises(InputError, match="state the code version"):
        train(parameters={"rate": 2.0}, version="edited")
    (tmp_path / "s").write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="cannot be used as an evaluation store"):
        train()
    assert (tmp_path / "s").read_text() == "x,y\n1,2\n"


def test_without_a_store_an_interrupt_leaves_one(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    seen = []

    def interrupted(x):
        seen.append(x)
        if len(seen) == 20:
            raise KeyboardInterrupt
        return np.exp(np.sin(9 * x))

    with pytest.raises(KeyboardInterrupt) as stop:
        tl.Surrogate.from_amplitude(interrupted, domain=LINE, n_jobs=1)
    (store,) = tmp_path.iterdir()
    assert str(store) in stop.value.__notes__[0]
    assert 0 < len(read_evaluations(store)["x"]) < 20
    tl.Surrogate.from_amplitude(exponential, domain=LINE, max_calls=50, n_jobs=1)
    assert list(tmp_path.iterdir()) == [store]


def test_errors_of_a_broken_setup_are_not_stored(tmp_path):
    with pytest.raises(InputError, match="FileNotFoundError"):
        tl.Surrogate.from_amplitude(
            lambda X: np.loadtxt("no licence"), domain=LINE, store=tmp_path / "s", n_jobs=1
        )
    assert len(read_evaluations(tmp_path / "s")["x"]) == 0


@pytest.mark.parametrize(("start", "each", "size"), [(2.0, 0.001, 256), (0.0, 2.0, 1), (900, 0, 1)])
def test_tasks_grow_while_a_programs_start_dominates_their_time(start, each, size):
    sizes = TaskSize(has_start_up=True)
    for _ in range(30):
        sizes.record(sizes.points, start + each * sizes.points)
    assert size <= sizes.points <= 4 * size - 3


def test_any_executor_gives_the_same_model():
    settings = {"domain": LINE, "tolerance": 1e-8}
    with ThreadPoolExecutor(3) as pool:
        pooled = tl.Surrogate.from_amplitude(exponential, executor=pool, **settings)
    alone = tl.Surrogate.from_amplitude(exponential, n_jobs=1, **settings)
    np.testing.assert_array_equal(pooled.predict(GRID), alone.predict(GRID))


def dying_once(folder):
    """An amplitude that ends the first worker to get a point above 0.5."""

    def amplitude(X):
        if X.max() > 0.5 and not (folder / "died").exists():
            (folder / "died").touch()
            os._exit(1)
        (folder / f"worker-{os.getpid()}").touch()
        return np.exp(np.sin(X[:, 0]))

    return amplitude


def assert_unharmed(model, folder):
    assert (folder / "died").exists()
    assert not (folder / f"worker-{os.getpid()}").exists()
    assert model.training_["n_failed"] == 0
    np.testing.assert_allclose(model.predict(GRID), exponential(GRID), rtol=1e-8)


def test_a_local_worker_dies(tmp_path):
    model = tl.Surrogate.from_amplitude(dying_once(tmp_path), domain=LINE, tolerance=1e-8, n_jobs=2)
    assert_unharmed(model, tmp_path)


def test_a_dask_cluster_loses_a_worker(tmp_path, need):
    settings = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with need("distributed").LocalCluster(n_workers=2, silence_logs=50, **settings) as cluster:
        model = tl.Surrogate.from_amplitude(
            dying_once(tmp_path), domain=LINE, tolerance=1e-8, executor=cluster.scheduler_address
        )
    assert_unharmed(model, tmp_path)


def test_a_larger_budget_builds_on_the_stored_points(tmp_path):
    def function(X):
        return 1 / (1 + 9 * (X[:, 0] - X[:, 1]) ** 2)

    def train(max_calls):
        square = {"x": (0, 1), "y": (0, 1)}
        model = tl.Surrogate.from_amplitude(
            function, domain=square, max_calls=max_calls, store=tmp_path / "s", n_jobs=1
        )
        X = np.random.default_rng(0).uniform(size=(2000, 2))
        return np.abs(model.predict(X) / function(X) - 1).max()

    first, second = train(1000), train(2500)
    assert len(read_evaluations(tmp_path / "s")["x"]) <= 2500
    assert second < first / 30
    assert (train(2500), train(1000)) == (second, first)
    assert len(read_evaluations(tmp_path / "s")["x"]) <= 2500
