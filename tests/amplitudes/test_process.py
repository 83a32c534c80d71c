import json

import numpy as np
import pytest

from treelevel.amplitudes import Process, load_process
from treelevel.amplitudes.catalogue import PROCESSES
from treelevel.errors import InputError

FILE = """
name = "ggzh"
initial = [21, 21]
final = [23, 25]
masses = [91.1876, 125]
sqrt_s_max = 2000
thresholds = [346]
alpha_s_power = 2
[columns]
shat = "s"
that = "t"
[parameters]
"mass(6)" = 173
"""


def test_a_file_declares_a_process(tmp_path):
    (tmp_path / "p.toml").write_text(FILE)
    process = load_process(tmp_path / "p.toml")
    assert process.final == (23, 25)
    assert process.parameters == {"mass(6)": 173}
    assert process.domain().names == ("shat", "that")
    assert process.phase_space.lowest_sqrt_s == pytest.approx(216.1876)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("thresholds", "treshold", "unknown key 'treshold'"),
        ("alpha_s_power = 2", "", "needs alpha_s_power"),
        ("[346]", "346", "thresholds must be a list"),
        ("[21, 21]", '["g", "g"]', "PDG ids"),
        ("= 173", '= "heavy"', "finite number"),
        ('"t"', '"u"', "one each of"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, old, new, message):
    (tmp_path / "p.toml").write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=rf"p\.toml: .*{message}"):
        load_process(tmp_path / "p.toml")


@pytest.mark.parametrize("name", PROCESSES)
def test_content_survives_json(name):
    process = load_process(name)
    assert Process.from_content(json.loads(json.dumps(process.to_content()))) == process


def test_columns_of_a_table():
    gghh = load_process("gghh")
    swapped = gghh.for_table(["Cos_Theta", "sqrt_s"], np.array([[0.5, 400.0]]))
    assert swapped.phase_space.meanings == ("cos_theta", "sqrt_s")
    assert swapped.quantities == ("squared",)
    grid = gghh.for_table(["0", "1"], np.array([[0.6, 0.5]]))
    assert grid.phase_space.from_columns([0.6, 0.5])[0] == pytest.approx(312.5)
    assert grid.quantities == ()
    with pytest.raises(InputError, match="has the inputs sqrt_s, cos_theta"):
        gghh.for_table(["a"], np.ones((1, 1)))
