"""Figure 3 of the CIA paper: what a strong penalty does to the two halves of the toy dataset's representation.

python benchmarks/toy_collapse.py docs/images/toy_collapse.png [--rounds 1]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from tabulate import tabulate
from tqdm import tqdm

from good_plugins.config.resolving import load_config
from good_plugins.training.trainer import Trainer

SHIFTS = ("concept", "covariate")
MEASURES = ("OOD test accuracy (%)", "Variance of the invariant part", "Norm of the spurious part")
RUNS = {
    "ERM": ("ERM", {}),
    "CIA": ("CIA", {"ood_param": 0.5}),
    "CIA-LRA": ("CIA_LRA_paper", {"ood_param": 0.5}),
    "CIA-LRA without r_diff": ("CIA_LRA_paper", {"ood_param": 0.5, "r_diff": "off"}),
    "CIA-LRA without r_same": ("CIA_LRA_paper", {"ood_param": 0.5, "r_same": "off"}),
}


def curves(shift: str, algorithm: str, flags: dict[str, object], number: int) -> list[tuple[float, ...]]:
    """``MEASURES`` per epoch. A part is what two of the four features add to the layer's normalised output."""
    trainer = Trainer(load_config(f"configs/GCN/CIAToy/feature/{shift}/{algorithm}.yaml", exp_round=number, **flags))
    layer, norm, seen = trainer.network.encoder.conv1, trainer.network.encoder.batch_norm1, {}
    # An epoch's last call is its evaluation, on the whole graph and with the mask's weights.
    layer.register_forward_pre_hook(lambda _, inputs: seen.update(zip(("x", "adjacency"), inputs, strict=True)))
    measured = []
    for epoch in range(trainer.run.train.max_epoch):
        accuracy = 100 * trainer.train_epoch(epoch).splits["test"]["score"]
        with torch.no_grad():
            x = seen["adjacency"] @ seen["x"]
            weight = layer.lin.weight.T * norm.weight / (norm.running_var + norm.eps).sqrt()
            invariant, spurious = x[:, :2] @ weight[:2], x[:, 2:] @ weight[2:]
        measured.append((accuracy, float(invariant.var(0).sum()), float(spurious.norm(dim=1).mean())))
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--rounds", nargs="+", type=int, default=[1, 2, 3], help="curves are their mean")
    args = parser.parse_args()
    figure, rows = Figure(figsize=(11, 5.6), layout="constrained"), []
    for shift, panels in zip(SHIFTS, figure.subplots(2, 3, sharex=True), strict=True):
        for name, run in tqdm(RUNS.items(), shift):
            mean = np.mean([curves(shift, *run, number) for number in args.rounds], axis=0)
            rows.append([shift, name, *mean[-1]])
            for axes, measure, values in zip(panels, MEASURES, mean.T, strict=True):
                axes.plot(values, label=name, linewidth=1.2)
                axes.set(title=f"{measure}, {shift}", yscale="linear" if measure == MEASURES[0] else "log")
    figure.supxlabel("epoch", fontsize="medium")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(RUNS))
    figure.savefig(args.picture, dpi=100)
    print(tabulate(rows, ["Shift", "Last epoch of", *MEASURES], "github", floatfmt=".3g"))


if __name__ == "__main__":
    main()
