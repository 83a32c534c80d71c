"""The demo and the tutorials, as a user runs them, and the manual's links."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import treelevel as tl

ROOT = Path(__file__).parents[1]


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def follow(tutorial, folder):
    text = (ROOT / "docs" / "tutorials" / tutorial).read_text()
    shells = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    return "".join(run([*shells[language], code], folder) for language, code in blocks)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    run([sys.executable, "-m", "treelevel", "demo", "demo"], folder)
    return folder / "demo"


def test_demo_writes_one_page_that_needs_nothing_else(demo):
    page = (demo / "report.html").read_text()
    assert page.count('src="data:image/png') >= 5
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page)
    assert float(re.search(r"the worst is (\S+)\.", page)[1]) < 1e-6
    limits = json.loads((demo / "limits.json").read_text())["cHW"]
    learned, rate = (sum(b - a for a, b in limits[key]) for key in ("expected_95", "rate_only_95"))
    assert 0 < learned < rate


def test_surrogate_tutorial(demo, need, need_program):
    need("pythia8mc")
    need_program("cc")
    output = follow("surrogate.md", demo)
    assert "was met" in output
    assert re.search(r"1\.4[45]\d* \+- \S+ pb", output)


def test_eft_tutorial(demo):
    follow("eft.md", demo)
    intervals = json.loads((demo / "limits" / "limits.json").read_text())["cHWtil"]["expected_95"]
    assert any(low < 0 < high for low, high in intervals)


def test_reference_pages_are_current(tmp_path):
    run([sys.executable, ROOT / "scripts" / "write_reference.py", tmp_path], ROOT)
    for page in ("commands.md", "api.md"):
        written, committed = (folder / page for folder in (tmp_path, ROOT / "docs"))
        assert written.read_text() == committed.read_text(), "run scripts/write_reference.py"


def test_links_lead_to_files():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_tools_can_read_the_signatures_of_public_names():
    """Notebooks and scikit-learn do, and an annotation that is imported lazily would stop them."""
    public = [getattr(module, name) for module in (tl, tl.amplitudes) for name in module.__all__]
    classes = [item for item in public if inspect.isclass(item)]
    methods = [m for cls in classes for _, m in inspect.getmembers(cls, inspect.isroutine)]
    functions = [f for f in public + methods if "treelevel" in str(getattr(f, "__module__", ""))]
    functions = [f for f in functions if inspect.isfunction(f) or inspect.ismethod(f)]
    assert len(list(map(inspect.signature, functions))) > 100
