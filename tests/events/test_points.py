import re
import warnings

import numpy as np
import pytest

import treelevel as tl
from treelevel.events import cards

pytestmark = pytest.mark.filterwarnings("error")
NUMBERED = [f"rwgt_{i + 1}" for i in range(12)]


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("cHB_0p1_cHW_m0p1", {"cHB": 0.1, "cHW": -0.1}),
        ("ctp_0p_ctW_m4p", {"ctp": 0, "ctW": -4}),
        ("EFTrwgt1_ctW_-3.37_ctG_0.5_nlo", {"ctW": -3.37, "ctG": 0.5}),
        ("dkappa_t_1em05", {"dkappa_t": 1e-5}),
        ("SM", {}),
        *((opaque, None) for opaque in ("rwgt_12", "rwgt_12_nlo", "rw0001", "ctg_p1", "1001")),
    ],
)
def test_ids(name, point):
    assert cards.point_in_id(name) == point


def test_the_ids_alone_suffice(zh, zh_sample, write, assert_same):
    assert_same(tl.read_events(write("a.lhe", zh.with_weights(zh.ids, zh.weights).text)), zh_sample)


@pytest.mark.parametrize(
    "change",
    [
        lambda card: card,
        lambda card: (
            "\ufeff# title\nchange rwgt_dir rwgt\n" + card.upper().replace("\n", " # x\r\n")
        ),
        lambda card: "launch --rwgt_name=dummy\n" + card.replace("launch", "done\n\nlaunch"),
        lambda card: card.replace("cHq3", "smeft 25").replace("cHW ", "param_card SMEFT\t7 "),
    ],
)
def test_a_card_names_numbered_weights(change, zh, zh_sample, write):
    path = write("a.lhe", zh.with_weights(NUMBERED, zh.weights).text)
    with pytest.raises(tl.InputError, match=r"a\.lhe: .*--card"):
        tl.read_events(path)
    sample = tl.read_events(path, card=write("card.dat", change(zh.card)))
    point = {"cHW": 0.3, "cHWtil": -1, "cHq3": 0.1}
    spelled = {
        name: point[next(k for k in point if k.lower() == name.lower())]
        for name in sample.weights.coefficients
    }
    np.testing.assert_allclose(sample.weights.at(spelled), zh_sample.weights.at(point))


def test_a_card_of_another_length(zh, write):
    path = write("a.lhe", zh.with_weights(NUMBERED, zh.weights).text)
    for card, count in [(zh.card + "launch\nset cHW 9", 13), (zh.card.rpartition("launch")[0], 11)]:
        with pytest.raises(tl.InputError, match=rf"a\.lhe, event 1: has 12 .*card.dat has {count}"):
            tl.read_events(path, card=write("card.dat", card))


def test_the_header_wins_and_disagreement_is_reported(zh, zh_file, zh_sample, write, assert_same):
    card = write("card.dat", zh.card.replace("cHW 2.0", "cHW 3.0"))
    with pytest.warns(tl.TreelevelWarning, match="header and the card disagree .* cHq3_m0p2"):
        assert_same(tl.read_events(zh_file, card=card), zh_sample)
    with pytest.warns(tl.TreelevelWarning, match="header and the ids disagree .*cHW_7p0"):
        assert_same(
            tl.read_events(write("a.lhe", zh.text.replace("cHW_2p0", "cHW_7p0"))), zh_sample
        )


def test_a_generation_point_away_from_the_sm(zh, zh_sample, write):
    # Relabel cHW → cHW + 0.5: the weights that do not set it then belong to 0.5.
    text = re.sub(r"smeft 7 (\S+)", lambda m: f"smeft 7 {float(m[1]) + 0.5}", zh.text)
    text = text.replace("7 0.000000e+00 # cHW", "7 0.5 # cHW").replace("id='cHq3", "id='#")
    sample = tl.read_events(write("a.lhe", text))
    np.testing.assert_allclose(sample.weights.sm, zh_sample.weights.at({"cHW": -0.5}), rtol=1e-6)


def test_a_coefficient_that_every_point_switches_off(zh, zh_sample, write, assert_same):
    text = zh.text.replace("Block smeft \n", "Block smeft \n 8 0.7 # cHB\n")
    text = text.replace("</weight>", "set param_card smeft 8 0\n</weight>")
    assert_same(
        tl.read_events(write("a.lhe", text.replace(" 1 +3.79", " 1 +3.78"))), zh_sample, 1e-5
    )


def test_weights_with_fewer_digits_than_the_nominal_one(zh, zh_sample, write, assert_same):
    text = re.sub(r"> (\S+) </wgt>", lambda m: f"> {float(m[1]):.4e} </wgt>", zh.text)
    assert_same(tl.read_events(write("a.lhe", text)), zh_sample, 1e-2)


def test_a_subset_needs_only_its_own_points(zh, zh_sample, write):
    path = write("a.lhe", zh.with_weights(zh.ids[:6], zh.weights[:, :6]).text)
    with pytest.raises(tl.InputError, match=r"Open terms: cHW\*cHWtil, cHW\*cHq3, cHWtil\*cHq3"):
        tl.read_events(path)
    expected = zh_sample.weights.restricted(["cHW"]).monomials
    found = tl.read_events(path, coefficients=["chw"]).weights
    np.testing.assert_allclose(found.monomials, expected, atol=1e-9)
    with pytest.raises(tl.InputError, match="unknown coefficient 'ctG'"):
        tl.read_events(path, coefficients=["ctG"])


def test_weights_of_the_interference_alone(zh, zh_sample, write, assert_same):
    names, linear = zh_sample.weights.coefficients, zh_sample.weights.restricted(order=1)
    card = "change process p p > z h NP=1 NP^2==1\n"
    card += "".join(f'launch --rwgt_name="{name}"\nset {name} 2\n' for name in names)
    path = write("a.lhe", zh.with_weights(names, 2 * 300 * linear.monomials).text)
    assert_same(
        tl.read_events(path, card=write("card.dat", card)), tl.Sample(zh_sample.features, linear)
    )


def test_cubic_weights(zh, write):
    values = [-2, -1, 1, 2, 3]
    weights = zh.nominal[:, None] * np.polyval([0.5, 0, 2, 1], values)
    ids = [f"cW_{value}p0".replace("-", "m") for value in values]
    sigma, totals = tl.read_events(
        write("a.lhe", zh.with_weights(ids, weights).text)
    ).weights.totals()
    np.testing.assert_allclose(totals / sigma, [2, 0, 0.5], atol=1e-6)


def test_one_wrong_weight_is_found(zh, write):
    weights = zh.weights
    weights[200, 9] *= 1.001
    with pytest.raises(tl.InputError, match=r"a\.lhe: .*not a polynomial.*cHW.*event 201"):
        tl.read_events(write("a.lhe", zh.with_weights(zh.ids, weights).text))


def test_real_cards(reference_data):
    def parse(name):
        return cards.parse_reweight_card((reference_data / "eft/cards" / name).read_text(), name)

    for launch in parse("cmseft_TT01j_reweight_card.dat")[1:]:
        assert {n: v for (_, n), v in launch.settings.items()} == cards.point_in_id(launch.name)
    assert len(parse("eft2obs_zh_reweight_card.dat")) == 105
    assert parse("mgprod_reweight_card.dat")[0].settings == {("", "ctG"): 1.0}
    assert {x.degrees for x in parse("smeftsim_tutorial_int_reweight_card.dat")} == {(1, 1)}
    text = (reference_data / "eft/cards/eft2obs_zh_param_card.dat").read_text()
    assert cards.parse_param_card(text).names["smeft", "7"] == "chw"


@pytest.mark.parametrize(
    ("card", "param_card", "n_points", "n_terms"),
    [("eft2obs_zh", "eft2obs_zh_param_card.dat", 105, 104), ("cmseft_TT01j", None, 27, 20)],
)
def test_real_cards_locate_unnamed_weights(card, param_card, n_points, n_terms, reference_data):
    folder = reference_data / "eft/cards"
    card = folder / f"{card}_reweight_card.dat"
    launches = cards.parse_reweight_card(card.read_text(), "")[-n_points:]
    amplitude = np.array([1 + sum(launch.settings.values()) for launch in launches])
    events = {"x": np.arange(3.0), "LHEReweightingWeight": np.tile(amplitude**2, (3, 1))}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tl.TreelevelWarning)
        weights = tl.read_events(
            events, card=card, param_card=param_card and folder / param_card
        ).weights
    expected = [2 if len(set(term)) == len(term) else 1 for term in weights.terms]
    assert len(expected) == n_terms
    np.testing.assert_allclose(weights.monomials[0] / weights.sm[0], expected, rtol=1e-6)


def test_a_real_card_agrees_with_its_header(reference_data):
    card = reference_data / "eft/cards/zh_smeft_b_reweight_card.dat"
    sample = tl.read_events(reference_data / "eft/zh_smeft_b.lhe.gz", card=card)
    assert sample.origin.generation_point == {"cHW": 0.2, "cHWtil": 0.1, "cHq3": 0.02}
    assert len(sample.variations) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("launch\nset cHW 0,5", "line 2: expected 'set NAME NUMBER'"),
        ("launch\nset cHW nan", "line 2"),
        ("launch\nsett cHW 1", "line 2: expected launch"),
        ("set cHW 1", "before the first 'launch'"),
        ("", "no 'launch'"),
    ],
)
def test_bad_cards(text, message):
    with pytest.raises(tl.InputError, match=message):
        cards.parse_reweight_card(text, "card.dat")


def test_fuzzed_cards_are_read_or_refused():
    rng = np.random.default_rng(0)
    words = "launch set change process block decay --rwgt_name= param_card "
    words += "1 1d9 e = # ' _ ² m0p NP^2==1"
    accepted = 0
    for _ in range(3000):
        text = "launch\n" + " ".join(rng.choice([*words.split(), "\n", "\nset"], rng.integers(9)))
        cards.parse_param_card(text)
        cards.point_in_id(text[7:].replace(" ", "_"))
        try:
            accepted += bool(cards.parse_reweight_card(text, "card.dat"))
        except tl.InputError as error:
            assert str(error).startswith("card.dat, line")
    assert accepted > 100
