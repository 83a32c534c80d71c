"""The ZH events that ship with the package, as text and as parsed by plain Python."""

import gzip
import re
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import pytest

import treelevel as tl

N_EVENTS = 300


@dataclass
class Events:
    header: str
    events: list[str]

    @property
    def text(self):
        return self.header + "".join(self.events) + "</LesHouchesEvents>\n"

    @property
    def ids(self):
        return re.findall(r"<weight id='(\w+)'", self.header)

    @property
    def points(self):
        values = (re.findall(r"_(m?\d+p\d+)", name) for name in self.ids)
        numbers = [[float(v.replace("m", "-").replace("p", ".")) for v in row] for row in values]
        return [dict(zip(("cHq3", "cHW", "cHWtil"), row, strict=True)) for row in numbers]

    @property
    def nominal(self):
        return np.array([float(event.split()[3]) for event in self.events])

    @property
    def weights(self):
        return np.array([re.findall(r"'> (\S+) </wgt>", event) for event in self.events], float)

    @property
    def particles(self):
        """The 13 numbers of each particle, by event."""
        lines = [[line.split() for line in event.splitlines()] for event in self.events]
        return [np.array([words for words in rows if len(words) == 13], float) for rows in lines]

    @property
    def card(self):
        launches = ("".join(f"set {n} {v}\n" for n, v in point.items()) for point in self.points)
        return "".join(f"launch\n{settings}" for settings in launches)

    def with_weights(self, ids, weights, initrwgt=""):
        """The same events with other stored weights."""
        header = re.sub(r"(?s)<initrwgt>.*</initrwgt>", initrwgt, self.header)
        events = [
            event.partition("<rwgt>")[0]
            + "<rwgt>\n"
            + "".join(f"<wgt id='{i}'> {w:+.7e} </wgt>\n" for i, w in zip(ids, row, strict=True))
            + "</rwgt>\n</event>\n"
            for event, row in zip(self.events, weights, strict=True)
        ]
        return Events(header, events)


@pytest.fixture(scope="session")
def zh_all():
    text = gzip.decompress((files("treelevel") / "data/zh_smeft.lhe.gz").read_bytes()).decode()
    header, _, body = text.partition("</init>\n")
    return Events(header + "</init>\n", re.findall(r"(?s)<event>.*?</event>\n", body))


@pytest.fixture(scope="session")
def zh(zh_all):
    return Events(zh_all.header, zh_all.events[:N_EVENTS])


@pytest.fixture(scope="session")
def zh_file(zh, tmp_path_factory):
    path = tmp_path_factory.mktemp("zh") / "zh.lhe"
    path.write_text(zh.text)
    return path


@pytest.fixture(scope="session")
def zh_sample(zh_file):
    return tl.read_events(zh_file)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def assert_same():
    """Equal polynomials event by event, relative to each event's largest coefficient."""

    def check(found, expected, tolerance=1e-6):
        assert found.weights.terms == expected.weights.terms
        a, b = (np.column_stack([s.weights.sm, s.weights.monomials]) for s in (found, expected))
        assert a.shape == b.shape
        assert np.max(np.abs(a - b) / np.abs(b).max(axis=1, keepdims=True)) < tolerance

    return check
