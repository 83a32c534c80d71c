"""The names and values of the parameters that reweighting points set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from treelevel.errors import InputError
from treelevel.events.cards import Address, Launch, ParamCard

# Parameters that are no Wilson coefficients, although a reweighting may change them.
_SM_BLOCKS = ("mass", "decay", "sminputs", "yukawa", "ckmblock", "wolfenstein", "smeftcutoff")

# Cards keep an operator in the model with a value such as 1e-6.
NEGLIGIBLE = 1e-6


class Names:
    """Gives each parameter one name, in the letter case in which a person wrote it."""

    def __init__(self, param_card: ParamCard, launches: Sequence[Launch]) -> None:
        self.card = replace(param_card, names=dict(param_card.names))
        self.addresses = {name.lower(): address for address, name in param_card.names.items()}
        # MadGraph lowers the names in its param card; cards and ids keep their capitals.
        written = [name for launch in launches for block, name in launch.settings if not block]
        written = sorted([*written, *param_card.names.values()], key=str.islower)
        self.spelling = {name.lower(): name for name in reversed(written)}

    def of(self, address: Address) -> str:
        name = self.card.names.get(address, "_".join(address)) if address[0] else address[1]
        return self.spelling.get(name.lower(), name)

    def settings(self, launch: Launch) -> dict[str, float]:
        """The Wilson coefficients that a point sets."""
        return {self.of(a): value for a, value in launch.settings.items() if not self._is_sm(a)}

    def generation_point(
        self, varied: Sequence[str], stated: Mapping[str, float] | None
    ) -> dict[str, float] | None:
        """The `varied` coefficients where the events were generated; None if nothing says."""
        if stated is None and not self.card.values:
            return None
        if stated is None:
            values = {self.of(address).lower(): v for address, v in self.card.values.items()}
        else:
            values = {name.lower(): value for name, value in stated.items()}
            if varied and (unknown := set(values) - {name.lower() for name in varied}):
                raise InputError(
                    f"the generation point names {', '.join(sorted(unknown))}, "
                    f"but the points vary {', '.join(varied)}"
                )
        return {name: values.get(name.lower(), 0.0) for name in varied}

    def learn(self, launches: Mapping[int, Launch], ids: Mapping[int, Launch]) -> None:
        """Name a block and index after the coefficient that has the same values in the ids."""

        def profiles(points: Mapping[int, Launch]) -> dict[Address, tuple[float, ...]]:
            addresses = {address for launch in points.values() for address in launch.settings}
            shared = [points[i].settings for i in launches if i in ids]
            return {a: tuple(settings.get(a, 0.0) for settings in shared) for a in addresses}

        named = {profile: address[1] for address, profile in profiles(ids).items() if any(profile)}
        for address, profile in profiles(launches).items():
            if address[0] and address not in self.card.names and profile in named:
                self.card.names[address] = named[profile]

    def doubts(
        self,
        used: Sequence[str],
        off: Sequence[str],
        launches: Sequence[Launch],
        generation_known: bool,
    ) -> list[str]:
        """What is doubtful about points that vary `used` and set `off` to zero."""
        addresses = {address for launch in launches for address in launch.settings}
        notes = []
        nameless = {self.of(a) for a in addresses if a[0] and a not in self.card.names}
        if unnamed := sorted(nameless & set(used)):
            notes.append(f"{', '.join(unnamed)} have no names; give the param card for them")
        if ignored := sorted(self.of(a) for a in addresses if self._is_sm(a)):
            notes.append(f"the points also change {', '.join(ignored)}, taken as no coefficients")
        blocks = {self._address(a)[0] for a in addresses if not self._is_sm(a)}
        if fixed := [
            f"{self.of(address)} = {value:g}"
            for address, value in self.card.values.items()
            if address[0] in blocks
            and abs(value) > NEGLIGIBLE
            and self.of(address) not in (*used, *off)
            if not self.of(address).lower().startswith("lambda")
        ]:
            notes.append(f"every point has {', '.join(fixed[:12])}, so the 'SM' includes that")
        if not generation_known and any(set(used) - set(self.settings(x)) for x in launches):
            notes.append(
                "a coefficient that a point does not set is taken as zero; give the param card "
                "or the generation point if the events were generated elsewhere"
            )
        return notes

    def _address(self, address: Address) -> Address:
        return address if address[0] else self.addresses.get(address[1].lower(), address)

    def _is_sm(self, address: Address) -> bool:
        return self._address(address)[0] in _SM_BLOCKS
