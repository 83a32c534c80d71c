"""What a run of the generator reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CrossSection:
    """In pb: the cross section, its Monte Carlo error, and the integral of |dσ|."""

    value: float
    error: float
    absolute: float

    def __str__(self) -> str:
        return f"{self.value:.6g} +- {self.error:.2g} pb"


@dataclass(frozen=True)
class ExactStage:
    """The second unweighting. At a point where the amplitude failed, the surrogate stood in."""

    n_calls: int
    efficiency: float
    n_failures: int


@dataclass(frozen=True)
class Generation:
    """The events of one file. Its text is the log, which the file's header repeats.

    Attributes:
        settings: the process, beams, scales and cuts, in words.
        efficiency: the share of the `n_trials` trial points that the surrogate accepted.
        n_overweight: events that exceeded the assumed maximum and so have a larger weight.
        largest_weight: in units of the weight that all other events have.
    """

    settings: dict[str, str]
    cross_section: CrossSection
    n_events: int
    n_negative: int
    n_overweight: int
    largest_weight: float
    n_trials: int
    efficiency: float
    exact: ExactStage | None

    def __str__(self) -> str:
        return describe(self.settings | self.results)

    @property
    def results(self) -> dict[str, str]:
        """The figures in words."""
        events = f"{self.n_events:,}"
        if self.n_negative:
            events += f", {self.n_negative:,} with a negative weight"
        if self.n_overweight:
            events += (
                f"; {self.n_overweight:,} exceeded the assumed maximum and keep a weight of up to "
                f"{self.largest_weight:.3g} times the usual one"
            )
        lines = {"unweighting": f"{self.efficiency:.1%} of {self.n_trials:,} trials"}
        if exact := self.exact:
            lines["exact stage"] = f"{exact.efficiency:.1%} kept, {exact.n_calls:,} calls"
            if exact.n_failures:
                lines["exact stage"] += f"; {exact.n_failures:,} failed and keep the model's value"
        return lines | {"events": events, "cross section": str(self.cross_section)}


def describe(lines: dict[str, str]) -> str:
    """Labelled lines, aligned."""
    return "\n".join(f"{label + ':':<18}{text}" for label, text in lines.items())
