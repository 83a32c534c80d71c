"""Outputs, workers and optional dependencies."""

import errno
import json
import os

import numpy as np
import pytest

from treelevel import files, threads
from treelevel.errors import InputError, MissingExtraError
from treelevel.executors import open_executor
from treelevel.extras import require


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "disk full")])
def test_a_failed_write_leaves_the_earlier_output_whole(tmp_path, failure):
    output = tmp_path / "out.txt"
    output.write_text("earlier")
    with pytest.raises(type(failure)) as caught, files.atomic_path(output) as temporary:
        temporary.write_text("half")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    assert getattr(caught.value, "filename", str(output)) == str(output)


def test_files_that_belong_together_are_replaced_together(tmp_path):
    (tmp_path / "a.h").write_text("earlier")
    (tmp_path / "a.c").mkdir()
    with pytest.raises(InputError, match=r"a\.c"):
        files.write_files({tmp_path / "a.h": b"new", tmp_path / "a.c": b"new"})
    assert [path.read_text() for path in tmp_path.glob("*.h")] == ["earlier"]


def test_json_is_standard():
    assert json.loads(files.to_json({"a": np.array([1.0, np.inf])})) == {"a": [1.0, None]}


def test_bad_toml_names_file_and_line(tmp_path):
    (tmp_path / "a.toml").write_text("a = 1\nb = \n")
    with pytest.raises(InputError, match=r"a\.toml.*line 2"):
        files.read_toml(tmp_path / "a.toml")


def test_a_batch_job_sets_the_default_number_of_workers(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert [threads.resolve_jobs(n) for n in (None, -1, -2, 3)] == [1, 1, 1, 3]
    with pytest.raises(InputError, match="n_jobs"):
        threads.resolve_jobs(0)


@pytest.mark.parametrize(("n_jobs", "here"), [(1, True), (2, False)])
def test_local_workers_run_closures(n_jobs, here):
    offset = 5
    with open_executor(None, n_jobs) as pool:
        value, pid = pool.submit(lambda x: (x + offset, os.getpid()), 1).result()
    assert (value, pid == os.getpid()) == (6, here)


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(MissingExtraError, match=r"pip install \"\.\[paper\]\""):
        require("no_such_module", extra="paper")
