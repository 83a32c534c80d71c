"""The manual's recipes for HTCondor and Slurm, and a job that is ended."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[1] / "docs" / "scaling.md"


@pytest.mark.parametrize(
    ("kind", "requests"),
    [
        ("HTCondor", ["RequestCpus = MY.DaskWorkerCores", "DaskWorkerCores = 8", "RequestDisk"]),
        ("SLURM", ["--cpus-per-task=8", "-p batch", "-t 04:00:00"]),
    ],
)
def test_the_recipes_ask_for_one_worker_with_all_cores(need, kind, requests):
    maker = getattr(need("dask_jobqueue"), f"{kind}Cluster")
    arguments = re.search(rf"{kind}Cluster\((.*)\)", MANUAL.read_text())[1]
    settings = eval(f"dict({arguments})")
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with maker(**settings, scheduler_options=local) as cluster:
        script = cluster.job_script()
    for text in (*requests, "--nthreads 8", sys.executable):
        assert text in script
    assert "--nworkers" not in script


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_an_ended_job_leaves_the_earlier_output_and_nothing_else(need, tmp_path, ending):
    need("pythia8mc")
    (tmp_path / "a.lhe").write_text("earlier")
    command = [sys.executable, "-m", "treelevel", "generate", "ggzz", "-n", "100000000", "-j", "1"]
    with subprocess.Popen(
        [*command, "-o", "a.lhe"],
        cwd=tmp_path,
        # A shell starts background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        while len(list(tmp_path.iterdir())) < 2 and job.poll() is None:
            time.sleep(0.02)
        job.send_signal(ending)
    assert job.returncode == 130
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
