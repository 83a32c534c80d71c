"""Draw docs/overview.png, the README's figure. It needs the extras `paper` and `hadronic`."""

from pathlib import Path

import numpy as np

import treelevel as tl
from treelevel.report.page import new_figure, plot_style

CALLS = 10_000


def draw_surrogate(axes):
    amplitude = tl.amplitudes.ggzz()
    points = np.random.default_rng(0).uniform([183, -1], [3000, 1], (5 * CALLS, 2))
    points = points[amplitude.domain.contains(points)]
    train, test = points[:CALLS], points[CALLS:]
    paper = tl.Surrogate(method="paper", process="ggzz").fit(train, amplitude(train))
    adaptive = tl.Surrogate.from_amplitude(amplitude, max_calls=CALLS)
    exact, bins = amplitude(test), np.logspace(-14, 0.5, 59)
    for label, model in (("treelevel", adaptive), ("XGBoost, as in the paper", paper)):
        errors = np.abs(model.predict(test) / exact - 1)
        axes.hist(errors, bins, histtype="stepfilled", label=label)
    axes.set(xscale="log", xlabel="relative error of |M|²", ylabel="fresh points")
    axes.set_title(f"gg→ZZ from {CALLS:,} exact calls")
    axes.set_ylim(top=1.3 * axes.get_ylim()[1])
    axes.legend(loc="upper left")


def draw_limits(axes):
    model = tl.ZHModel(background=2.0)
    train, test = model.simulate(100_000, 1), model.simulate(100_000, 2)
    bit = tl.BoostedInformationTree().fit(train.features, train.weights)
    experiment = tl.Experiment(bit, test, lumi=138, toys=4000)
    analyses = {"information tree": experiment, "bins in pT(Z)": experiment.using(features="pT")}
    for colour, (label, analysis) in enumerate(analyses.items()):
        for i, line in enumerate(analysis.contour("cHW", "cHWtil").lines(95)):
            axes.plot(*line.T, color=f"C{colour}", label=None if i else label)
    axes.set(xlabel="cHW", ylabel="cHWtil", title="ZH with background, 138/fb: expected 95%")
    axes.set_ylim(top=1.5 * axes.get_ylim()[1])
    axes.legend(loc="upper left", ncols=2)


if __name__ == "__main__":
    with plot_style():
        figure, (left, right) = new_figure(1, 2, size=(4.8, 3.0))
        draw_surrogate(left)
        draw_limits(right)
        figure.savefig(Path(__file__).parents[1] / "docs" / "overview.png", dpi=110)
