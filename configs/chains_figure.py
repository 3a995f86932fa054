"""Draws docs/chains.png from the results of chains.toml: python configs/chains_figure.py results/chains"""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import pipeline

summary = pipeline.open_results(sys.argv[1])["ends"].summary()
figure = Figure(figsize=(4.8, 3), dpi=200, layout="constrained")
axes = figure.subplots()
for states, name, style in ((2, "binary", "o-"), (3, "ternary", "s--")):
    curve = summary.sel(states=states)
    axes.plot(curve.nodes, curve.gap_under_1e_8_rate, style, label=name, markersize=4)
    axes.fill_between(curve.nodes, curve.gap_under_1e_8_low, curve.gap_under_1e_8_high, alpha=0.2)
axes.set(xlabel="nodes", ylabel="share of random chains", title="Dependent ends with a gap under 1e-8")
axes.yaxis.set_major_formatter(PercentFormatter(1))
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig(Path(__file__).parents[1] / "docs" / "chains.png")
