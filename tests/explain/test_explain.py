import csv
import shutil
from pathlib import Path

import pytest
import torch
from matplotlib.figure import Figure
from torch_geometric.utils import is_undirected

from good_plugins.errors import InputError
from good_plugins.explain.command import Wish, explain
from good_plugins.explain.shift_plots import rewired, weight_matrices
from good_plugins.runs.location import run_dir
from good_plugins.training.running import train
from good_plugins.training.trainer import Trainer
from tests.helpers import small_run

pytestmark = pytest.mark.usefixtures("storage")
EVERYTHING = ["edges.png", "edge_scores.csv", "perturbation.png", "spectrum.png"]


@pytest.fixture
def drawn(monkeypatch):
    """The figures, in place of their files: rendering them is most of the time that these tests would take."""
    figures = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: figures.update({path.stem: figure}))
    return figures


@pytest.mark.parametrize(
    ("algorithm", "dataset", "expected"),
    [
        *(("IDG", dataset, EVERYTHING) for dataset in ("GOODHIV", "GOODZINC", "GOODPCBA", "GOODSST2", "LBAPcore")),
        ("ERM", "GOODMotif", EVERYTHING[2:]),
        ("CIA_LRA", "GOODTwitch", [*EVERYTHING[:2], "spectrum.png"]),
    ],
)
def test_every_plot_that_applies_is_drawn(algorithm, dataset, expected, drawn):
    train(run := small_run(algorithm, dataset, max_epoch=1))
    written = explain([run_dir(run)], wish=Wish(panels=6))
    assert [path.name for path in written if path.suffix in (".png", ".csv")] == expected
    assert len(drawn) == sum(path.suffix == ".png" for path in written)
    for axes in (axes for figure in drawn.values() for axes in figure.axes):
        points = [len(line.get_xdata()) for line in axes.lines] + [len(each.get_offsets()) for each in axes.collections]
        assert sum(points) > 0 or any(image.get_array().std() > 0 for image in axes.images)


@pytest.mark.usefixtures("drawn")
def test_exported_edges_give_the_recorded_precision():
    record = train(run := small_run("IDG", "GOODMotif", test_bs=4))
    rows = list(csv.DictReader(explain([run_dir(run)], plots=["edges"])[-1].read_text().splitlines()))
    assert {row["graph"] for row in rows} == set("012345")
    kept = [int(row["true"]) for row in rows if row["kept"] == "1"]
    assert sum(kept) / len(kept) == record.best("val").splits["test"]["edge_precision"]


def test_the_scores_of_an_untrained_extractor_are_not_drawn():
    train(run := small_run("IDG", "GOODMotif", warmup=1, max_epoch=1))
    with pytest.raises(InputError, match="an epoch of the warm-up"):
        explain([run_dir(run)], plots=["edges"])


def test_requests_that_do_not_apply_are_named():
    train(run := small_run("CIA_LRA", max_epoch=1))
    with pytest.raises(InputError, match="no node 60"):
        explain([run_dir(run)], wish=Wish(nodes=[3, 60]))
    with pytest.raises(InputError, match="with --nodes"):
        explain([run_dir(run)], wish=Wish(graphs=[3]))
    with pytest.raises(InputError, match="graph-level"):
        explain([run_dir(run)], plots=["perturbation"])


def test_a_rare_class_is_shown_and_graphs_can_be_chosen(drawn, tiny_root):
    root = shutil.copytree(tiny_root / "GOODHIV", Path("own/GOODHIV")).parent
    file = root / "GOODHIV/scaffold/processed/covariate_test.pt"
    data, slices = torch.load(file, weights_only=False)
    data.y = (torch.arange(6) == 2).float()[:, None]
    torch.save((data, slices), file)
    train(run := small_run("IDG", "GOODHIV", max_epoch=1, dataset_root=root))

    def titles(**wish):
        explain([run_dir(run)], plots=["edges"], wish=Wish(**wish))
        return [axes.get_title().partition(",")[0] for axes in drawn["edges"].axes]

    assert titles(panels=2) == ["graph 0: label 0", "graph 2: label 1"]
    assert titles(graphs=[5, 1]) == ["graph 5: label 0", "graph 1: label 0"]
    with pytest.raises(InputError, match="no graph 6"):
        titles(graphs=[6])


def test_runs_are_overlaid_and_a_plot_that_is_left_out_is_explained(drawn, capsys):
    runs = [
        small_run(name, "GOODMotif", max_epoch=1, **own) for name, own in (("ERM", {}), ("IDG", {"keep_ratio": 0.3}))
    ]
    runs += [small_run("IDG", "GOODMotif", max_epoch=1, keep_ratio=0.6), small_run("ERM", max_epoch=1)]
    for run in runs:
        train(run)
    explain(list(map(run_dir, runs[:3])))
    assert list(drawn) == ["edges_2", "edges_3", "perturbation", "spectrum"]
    for name in ("perturbation", "spectrum"):
        labels = [text.get_text() for text in drawn[name].legends[0].texts]
        assert labels == ["ERM", "IDG keep_ratio=0.3", "IDG keep_ratio=0.6"]
    assert "The edges plot of ERM is left out: it needs a run that scores edges" in capsys.readouterr().out
    with pytest.raises(InputError, match="same data"):
        explain(list(map(run_dir, runs[2:])))


def test_weight_matrices_are_named_by_their_layers():
    encoder = Trainer(small_run("ERM", "GOODHIV", "vGIN")).network.encoder
    owners = ("layer 1", "layer 2", "layer 3", "virtual node")
    assert list(weight_matrices(encoder)) == [f"{owner}, matrix {n}" for owner in owners for n in (1, 2)]


def test_rewiring_stays_inside_each_graph_and_keeps_edges_undirected():
    batch = next(iter(Trainer(small_run("ERM", "GOODMotif")).evaluator.loaders["train"]))
    assert torch.equal(rewired(batch, 0).edge_index, batch.edge_index)
    edges = rewired(batch, 0.5).edge_index
    assert 0.3 < (edges != batch.edge_index).any(0).float().mean() < 0.65
    assert torch.equal(batch.batch[edges], batch.batch[batch.edge_index])
    assert is_undirected(edges)
