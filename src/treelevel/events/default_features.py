"""Features for events whose user named none, chosen from the objects that the events hold.

Everything here is measurable: no neutrino momenta, quark flavours, helicities or incoming partons.
"""

from collections.abc import Mapping

# collection: (label, most objects used, whether they are massive)
_OBJECTS = {
    "leptons": ("l", 4, False),
    "taus": ("tau", 2, False),
    "photons": ("photon", 2, False),
    "higgs": ("h", 2, True),
    "z_bosons": ("z", 2, True),
    "w_bosons": ("w", 2, True),
    "tops": ("t", 2, True),
    "jets": ("j", 4, False),
}

Named = dict[str, str]


def default_features(counts: Mapping[str, int], has_met: bool) -> tuple[Named, Named]:
    """Objects and features, as expressions, for events with up to `counts` of each collection."""
    objects: Named = {"forward": "where(visible.pz < -0.001, -1, 1)"}
    features: Named = {"m_all": "visible.mass", "y_all": "abs(visible.rapidity)"}
    features["pt_all"] = "visible.pt"
    labels = []
    for collection, (label, most, massive) in _OBJECTS.items():
        features[f"n_{collection}"] = f"count({collection})"
        for slot in range(min(counts[collection], most)):
            name = f"{label}{slot + 1}"
            labels.append(name)
            objects[name] = f"{collection}[{slot}]"
            features[f"pt_{name}"] = f"{name}.pt"
            # The beams are alike, so only the direction relative to the event's boost matters.
            kind, angle = ("y", "rapidity") if massive else ("eta", "eta")
            features[f"{kind}_{name}"] = f"{name}.{angle} * forward"
    bosons = [name for name in labels if name[:-1] not in ("l", "j")]
    if has_met:
        features["pt_miss"] = "met.pt"
    if counts["leptons"] >= 2:
        recoil = bosons[0] if bosons else "sum(jets[:2])" if counts["jets"] else None
        _lepton_pair(objects, features, recoil)
    if counts["leptons"] % 2:
        features["charge_l"] = "sum(leptons.charge)"
    if counts["leptons"] and has_met:
        features["mt_l1_miss"] = "transverse_mass(l1, met)"
        features["pt_l1_miss"] = "(l1 + met).pt"
        features["dphi_l1_miss"] = "abs(deltaphi(l1, met))"
    if counts["jets"] >= 2:
        _jet_pair(objects, features, bosons[0] if bosons else None)
    if len(bosons) >= 2:
        first, second = bosons[:2]
        pair = f"{first}_{second}"
        features[f"m_{pair}"] = f"({first} + {second}).mass"
        features[f"dphi_{pair}"] = f"abs(deltaphi({first}, {second}))"
        # Which of two like objects leads in pT can be a matter of rounding.
        cosine = f"beam_frame({first}, {first} + {second}).costheta"
        features[f"cos_theta_{pair}"] = f"abs({cosine})" if first[:-1] == second[:-1] else cosine
    return objects, features


def _lepton_pair(objects: Named, features: Named, recoil: str | None) -> None:
    objects["l_minus"] = "where(l1.charge < 0, l1, l2)"
    objects["ll"] = "l1 + l2"
    features |= {"pt_ll": "ll.pt", "m_ll": "ll.mass", "dphi_ll": "abs(deltaphi(l1, l2))"}
    features["deta_ll"] = "abs(deltaeta(l1, l2))"
    if recoil is None:
        features["cos_theta_l"] = "beam_frame(l_minus, ll).costheta"
        return
    objects["ll_system"] = f"ll + {recoil}"
    objects["l_decay"] = "helicity_frame(l_minus, ll, ll_system)"
    features["cos_theta_ll"] = "beam_frame(ll, ll_system).costheta"
    features["cos_theta_l"] = "l_decay.costheta"
    features["phi_l"] = "l_decay.phi"
    # The interference of two helicities of the boson is a product of three angles' functions,
    # which trees would need many splits to build. Those with sin φ are CP-odd.
    sines = "sqrt(1 - cos_theta_ll**2) * sqrt(1 - cos_theta_l**2)"
    cosines = "cos_theta_ll * cos_theta_l"
    for suffix, function in (("", "cos"), ("_odd", "sin")):
        features[f"f_lt1{suffix}"] = f"{function}(phi_l) * {sines}"
        features[f"f_lt2{suffix}"] = f"f_lt1{suffix} * {cosines}"
        features[f"f_tt{suffix}"] = f"{function}(2 * phi_l) * ({sines})**2"
    features["f_ll"] = f"({sines})**2"
    features["f_tt1"] = cosines


def _jet_pair(objects: Named, features: Named, boson: str | None) -> None:
    objects["jj"] = "j1 + j2"
    objects["j_forward"] = "where(j1.eta > j2.eta, j1, j2)"
    objects["j_backward"] = "where(j1.eta > j2.eta, j2, j1)"
    features |= {"pt_jj": "jj.pt", "m_jj": "jj.mass", "deta_jj": "abs(deltaeta(j1, j2))"}
    # Ordered along the beam, the azimuthal angle between the jets is CP-odd.
    features["dphi_jj"] = "deltaphi(j_forward, j_backward)"
    features["cos_dphi_jj"] = "cos(dphi_jj)"
    if boson is None:
        return
    # In boson fusion, an HVV operator adds the product of the two transverse momenta.
    features["pt_dot_jj"] = "j1.pt * j2.pt * cos_dphi_jj"
    features["pt_cross_jj"] = "j1.pt * j2.pt * sin(dphi_jj)"
    features["centrality"] = f"abs({boson}.rapidity - (j1.eta + j2.eta) / 2)"
    # If instead the jets come from one boson, these are its production and decay angles.
    features["cos_theta_jj"] = f"abs(beam_frame(jj, jj + {boson}).costheta)"
    features["cos_theta_j"] = f"abs(helicity_frame(j1, jj, jj + {boson}).costheta)"
