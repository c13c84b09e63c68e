import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch_geometric.data import Data
from torch_geometric.utils import from_smiles as pygs_from_smiles

from good_plugins import load_run, register_method
from good_plugins.cli import main
from good_plugins.errors import InputError
from good_plugins.host.connection import host
from good_plugins.methods import ERM
from good_plugins.reports.collecting import collect
from good_plugins.runs.checkpoints import load_checkpoint
from good_plugins.runs.location import run_dir
from good_plugins.runs.record import read_record
from good_plugins.training.running import train
from tests.helpers import REPOSITORY, small_run
from tests.own_files import add, graph_list, molecule_table, trained, write_network

pytestmark = pytest.mark.usefixtures("storage")


def predicted(*words):
    main(["predict", *map(str, words), "--out", "out.csv"])
    return pd.read_csv("out.csv", dtype={"name": str}, keep_default_na=False, na_values=[""])


def without_data():
    shutil.rmtree("data")
    del host().register.datasets["Mine"]


def tasks_precision(table):
    known = {task: table.dropna(subset=task) for task in ("task 1", "task 2")}
    return np.mean([average_precision_score(rows[task], rows[f"probability_{task}"]) for task, rows in known.items()])


@pytest.mark.parametrize(
    ("label", "score"),
    [
        ("toxic", lambda table: roc_auc_score(table.toxic, table.probability_True)),
        ("colour", lambda table: (table.colour == table.prediction).mean()),
        ("logP", lambda table: (table.logP - table.prediction).abs().mean()),
        (["task 1", "task 2"], tasks_precision),
    ],
)
def test_predictions_on_the_test_split_give_the_records_score_and_equal_those_on_a_file(label, score):
    add(molecules=molecule_table(), label=label)
    folder, record = trained(lr=0.05, train_bs=32)
    on_split = predicted(folder, "--split", "test")
    assert score(on_split) == pytest.approx(record.selected["val"]["test"], abs=1e-6)
    molecule_table().to_csv("all.csv", index=False)
    without_data()
    on_file = predicted(folder, "all.csv").set_index("name").loc[on_split.name].reset_index()
    pd.testing.assert_frame_equal(on_file, on_split, atol=1e-5, check_dtype=False)


def test_there_is_a_row_per_input_row_with_its_id_and_text_stays_text():
    add(molecules=molecule_table(), label="colour")
    folder, _ = trained("IDG", max_epoch=1, train_bs=64, keep_ratio=0.5)
    Path("new.csv").write_text("id;smiles;error\n=1+1;CCO;x\n\n-5;C1CC;\n@b;;\n007;[Na+];\n")
    main(["predict", str(folder), "new.csv", "--out", "out.csv", "--embeddings", "--kept_bonds"])
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == ["'=1+1", "-5", "'@b", "007"]
    assert [row["error"].rpartition(": ")[2] for row in rows] == ["", "RDKit cannot parse it", "it is empty", ""]
    assert (
        [bool(row["prediction"]) for row in rows]
        == [bool(row["embedding_7"]) for row in rows]
        == [True, False, False, True]
    )
    assert sum(float(rows[0][f"probability_{name}"]) for name in ("red", "=green", "blue")) == pytest.approx(1)
    assert (rows[0]["kept_bonds"] in ("(0,1)", "(1,2)"), rows[3]["kept_bonds"], rows[0]["input_error"]) == (
        True,
        "",
        "x",
    )
    with pytest.raises(SystemExit, match="2"):
        main(["predict", str(folder), "new.csv", "--out", "./new.csv"])
    assert load_run(folder).predict(["C1CC"], embeddings=True, kept_bonds=True).error.all()


def test_molecules_in_pygs_numbering_get_the_same_predictions():
    train(run := small_run("ERM", "GOODHIV"))
    model, smiles = load_run(run_dir(run)), ["c1ccccc1O", "C/C=C/C#N"]
    expected = model.predict(smiles).probability_1
    assert model.predict(list(map(pygs_from_smiles, smiles))).probability_1.equals(expected)
    assert "edge_attr is 12" in model.predict(pygs_from_smiles(smiles[0]).update({"smiles": None})).error[0]


def test_the_nodes_of_a_new_graph_and_of_a_split():
    table = write_network()
    add(nodes="wide.csv", edges="edges.csv", label="topic")
    folder, record = trained("CIA_LRA", lr=0.05, train_bs=60)
    on_split = predicted(folder, "--split", "val")
    assert (on_split.topic == on_split.prediction).mean() == record.selected["val"]["val"]
    without_data()
    wide = pd.read_csv("wide.csv")
    wide.drop(columns="topic").iloc[::-1, ::-1].to_csv("shuffled.csv", index=False)
    by_columns = predicted(folder, "shuffled.csv", "--edges", "edges.csv").set_index("id")
    by_array = predicted(folder, "nodes.csv", "--edges", "edges.csv", "--features", "x.npz").set_index("id")
    assert by_array.index.tolist() == table.id.tolist() == by_columns.index[::-1].tolist()
    for each in (by_columns, by_array):
        np.testing.assert_allclose(each.probability_law[on_split.id], on_split.probability_law, atol=1e-5)
    with pytest.raises(InputError, match="3 features, and the run was trained on 40"):
        load_run(folder).predict(Data(x=torch.ones(2, 3), edge_index=torch.tensor([[0], [1]])))


def test_new_graphs_with_a_reason_for_each_bad_one():
    add(graphs=graph_list())
    model, graphs = load_run(trained()[0]), graph_list(5)
    whole = model.predict(graphs)
    graphs[1].x[0, 0], graphs[2].edge_index[0, 0], graphs[3].x = torch.nan, 99, graphs[3].x[:, :2]
    torch.save(graphs, "new.pt")
    table = model.predict("new.pt")
    assert table.name.tolist() == ["g0", "g1", "g2", "g3", "g4"]
    assert [error[:16] for error in table.error] == ["", "x is nan at node", "edge_index is 99", "it has 2 feature", ""]
    np.testing.assert_allclose(table.probability_0[[0, 4]], whole.probability_0[[0, 4]], atol=1e-6)


@pytest.mark.parametrize("name", ["CIA_LRA_PL", "EERM_CIA", "IDG"])
def test_a_run_of_format_1_predicts_given_its_dataset(name):
    stored = REPOSITORY / "tests" / "stored" / "format1"
    folder, root = stored / "runs" / name, shutil.copytree(stored / "datasets", "datasets")
    table = load_run(folder, dataset_root=root).predict(split="test")
    assert (table.label == table.prediction).mean() == read_record(folder).selected["val"]["test"]


def test_a_methods_own_prediction_is_used_with_its_state():
    @register_method
    class Biased(ERM):
        def setup(self):
            self.favourite = 0

        def observe(self, logits):
            self.favourite = 2

        def predict(self, batch):
            output = self.run(batch)
            return output._replace(logits=output.logits + 99 * torch.eye(3)[self.favourite])

    train(run := small_run("Biased"))
    assert set(load_run(run_dir(run)).predict(split="test").prediction) == {"2"}


def test_training_from_another_runs_weights_is_recorded_and_marked(storage, capsys):
    train(small_run("ERM", "GOODHIV", ckpt_dir="first", lr=0.1))
    add(molecules=molecule_table(), label="colour")
    folder, record = trained("IDG", init_from="first", lr=1e-12, max_epoch=1)
    assert "These parts start anew: classifier, extractor." in capsys.readouterr().out
    key = "feat_encoder.encoder.conv1.nn.0.weight"
    torch.testing.assert_close(
        *(load_checkpoint(Path(each) / "best.ckpt")["state_dict"][key] for each in ("first", folder))
    )
    assert record.config["train"]["init_from"] == str(Path("first/best.ckpt").resolve())
    assert "initialised from another run" in collect([folder])[0].marks
    assert trained("IDG", lr=1e-12, max_epoch=1)[0] != folder
    with pytest.raises(InputError, match="has another encoder"):
        trained(init_from="first", dim_hidden=4)
    shutil.rmtree("first")
    assert len(load_run(folder).predict(["CCO"])) == 1


def test_weights_that_have_seen_all_labels_pass_that_mark_on():
    train(small_run("CIA", label_scope="all", ckpt_dir="first"))
    train(run := small_run("ERM", init_from="first"))
    assert "all labels" in collect([run_dir(run)])[0].marks
