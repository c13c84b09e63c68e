"""The pipeline against GOOD's own code, and what it promises about labels."""

import json
import os
from importlib import import_module
from pathlib import Path

import pytest
import torch
from torch_geometric.loader import DataLoader

from good_plugins.config.resolving import load_config
from good_plugins.errors import InputError
from good_plugins.functional import cia_penalty
from good_plugins.host.connection import host
from good_plugins.host.loading import Source
from good_plugins.host.settings import add_task, host_config
from good_plugins.methods import EERMCIA, METHODS
from good_plugins.methods.aligning import AligningMethod
from good_plugins.nn.encoder import Graph
from good_plugins.runs.checkpoints import load_checkpoint
from good_plugins.runs.location import run_dir
from good_plugins.runs.record import read_record
from good_plugins.studies.altering import change_labels
from good_plugins.training.running import train
from good_plugins.training.trainer import Trainer
from tests.helpers import (
    arguments,
    config_path,
    dataset_for,
    goodtg_here,
    needs_1_1_1,
    same_weights,
    shell,
    small_run,
    small_settings,
    snapshot,
)

pytestmark = pytest.mark.usefixtures("storage")
NODE_METHODS = [name for name, method in METHODS.items() if "node" in method.levels]


def weights_after_training(run):
    trainer = Trainer(run)
    epochs = [trainer.train_epoch(epoch) for epoch in range(3)]
    if issubclass(run.method, AligningMethod | EERMCIA):
        assert epochs[-1].pairs > 0
    return snapshot(trainer.network)


def depends_on_held_out_labels(run, monkeypatch):
    load = Source.load

    def load_changed(source):
        dataset = load(source)
        change_labels(dataset.graph, dataset.description)
        dataset.graph.env_id[~dataset.graph.train_mask] = torch.randint(3, (32,))
        return dataset

    original = weights_after_training(run)
    monkeypatch.setattr(Source, "load", load_changed)
    return not same_weights(original, weights_after_training(run))


@pytest.mark.parametrize("dataset", ["GOODCBAS", "GOODTwitch"])
@pytest.mark.parametrize("backbone", ["GCN", "GAT"])
@pytest.mark.parametrize("algorithm", [*NODE_METHODS, "IRM", "VREx", "GroupDRO"])
def test_held_out_labels_change_nothing(algorithm, backbone, dataset, monkeypatch):
    run = small_run(algorithm if algorithm in METHODS else "ERM", dataset, backbone, ood_alg=algorithm, train_bs=30)
    assert not depends_on_held_out_labels(run, monkeypatch)


@pytest.mark.parametrize("algorithm", ["CIA", "CIA_LRA"])
def test_the_all_scope_reads_them_and_says_so(algorithm, monkeypatch):
    run = small_run(algorithm, label_scope="all", train_bs=30)
    assert train(run).labels_seen == "all"
    assert "reads validation and test labels" in (run_dir(run) / "default.log").read_text()
    assert depends_on_held_out_labels(run, monkeypatch)


@pytest.mark.parametrize("algorithm", ["CIA", "CIA_LRA", "IRM", "VREx", "GroupDRO"])
def test_each_penalty_moves_the_weights(algorithm):
    config = algorithm if algorithm in METHODS else "ERM"
    off, on = (weights_after_training(small_run(config, ood_alg=algorithm, ood_param=w, train_bs=30)) for w in (0, 5))
    assert not torch.allclose(off["classifier.classifier.0.weight"], on["classifier.classifier.0.weight"], atol=1e-5)


@pytest.mark.parametrize("layers", [1, 3])
def test_the_standardised_penalty_is_blind_to_dropout_and_to_the_scale_of_h(layers):
    def penalty(align_on, scale):
        run = small_run("ERM", ood_alg="CIA", align_on=align_on, model_layer=layers, train_bs=30)
        trainer = Trainer(run)
        batch, encoder = next(iter(trainer.batches)), trainer.network.encoder
        [encoder.batch_norm1, *encoder.batch_norms][-1].weight.data *= scale
        output = trainer.network.run(Graph.of(batch))
        return cia_penalty(trainer.method.aligned(output), batch.y, batch.env_id).value.item(), output, trainer.method

    assert penalty("output", 4)[0] == pytest.approx(4 * penalty("output", 1)[0], rel=1e-3)
    value, output, method = penalty("standardised", 1)
    assert penalty("standardised", 4)[0] == pytest.approx(value, rel=1e-2)
    kept, clean = output.h != 0, output.embedding
    assert (clean[~kept] != 0).any()
    torch.testing.assert_close(output.h[kept], 2 * clean[kept])
    expected = (clean - clean.mean(0)) / (clean.var(0, correction=0) + 1e-5).sqrt()
    torch.testing.assert_close(method.aligned(output), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("algorithm", ["CIA", "CIA_LRA", "CIA_LRA_PL"])
def test_held_out_labels_change_nothing_when_standardised(algorithm, monkeypatch):
    assert not depends_on_held_out_labels(small_run(algorithm, align_on="standardised", train_bs=30), monkeypatch)


@pytest.mark.parametrize("start", [2, 3])
def test_a_run_that_ends_before_its_penalty_says_so(start):
    run = small_run("CIA", penalty_start=start, max_epoch=3)
    train(run)
    assert ("ends before the method" in (run_dir(run) / "default.log").read_text()) == (start == 3)


def test_standardised_alignment_is_refused_on_a_graph_task():
    with pytest.raises(InputError, match="for node-level tasks"):
        Trainer(small_run("CIA", "GOODMotif", align_on="standardised"))


def test_pseudo_labels_start_when_asked_and_never_replace_training_labels():
    trainer = Trainer(small_run("CIA_LRA_PL", pseudo_start=2))
    trainer.train_epoch(0)
    batch = next(iter(trainer.batches))
    predicted = trainer.evaluator.logits.argmax(1)[batch.node_id]
    assert torch.equal(trainer.method.pair_labels(batch, 1), batch.y)
    assert torch.equal(trainer.method.pair_labels(batch, 2), torch.where(batch.train_mask, batch.y, predicted))


def test_the_mask_encoder_has_its_own_learning_rate_and_the_schedule_cuts_both():
    trainer = Trainer(small_run("CIA_LRA", lr=0.5, mask_lr=0.02, mile_stones=[2]))
    rates = []
    for epoch in range(2):
        trainer.train_epoch(epoch)
        rates += [group["lr"] for group in trainer.optimizer.param_groups]
    assert rates == pytest.approx([0.5, 0.02, 0.05, 0.002])


def hosts_config(trainer):
    config = host_config(trainer.run.as_dict(), trainer.run.seed, trainer.run.device)
    add_task(config, trainer.method.task, trainer.network.architecture)
    return config


def test_the_task_loss_is_goods():
    trainer = Trainer(small_run("ERM"))
    batch, erm = next(iter(trainer.batches)), host().register.ood_algs["ERM"](hosts_config(trainer))
    logits, mask = torch.randn(len(batch.y), 3), batch.train_mask
    each = erm.loss_calculate(logits, batch.y.clamp(min=0), mask, batch.node_norm, hosts_config(trainer))
    torch.testing.assert_close(trainer.method.task.loss(logits, batch), erm.loss_postprocess(each, batch, mask, None))


def hosts_evaluation(trainer, split):
    config, (dataset, _) = hosts_config(trainer), trainer.run.source.as_host_loads_it()
    key = "eval_train" if split == "train" else split
    batches = DataLoader(dataset[split], 3) if isinstance(dataset, dict) else [dataset[0]]
    loader, erm = {key: batches}, host().register.ood_algs["ERM"](config)
    if host().has_pipelines:
        pipeline = host().register.pipelines["Pipeline"]("test", trainer.network, loader, erm, config)
        return pipeline.evaluate(key)
    return import_module("GOOD.kernel.evaluation").evaluate(trainer.network, loader, erm, key, config)


@pytest.mark.parametrize(
    "dataset",
    [
        "GOODCBAS",
        "GOODWebKB",
        "GOODMotif",
        "GOODHIV",
        "GOODPCBA",
        "GOODZINC",
        pytest.param("GOODTwitch", marks=needs_1_1_1),
    ],
)
def test_evaluation_gives_goods_scores(dataset):
    trainer = Trainer(small_run("ERM", dataset, val_bs=3, test_bs=3))
    ours = trainer.train_epoch(0).splits
    for split in ("train", "id_test", "val"):
        theirs = hosts_evaluation(trainer, split)
        assert ours[split]["score"] == pytest.approx(theirs["score"], rel=1e-5)
        assert ours[split]["loss"] == pytest.approx(float(theirs["loss"]), rel=1e-4)


@pytest.mark.parametrize(("dataset", "pick"), [("GOODCBAS", max), ("GOODZINC", min)])
def test_selection_checkpoints_and_the_closing_line(dataset, pick):
    run = small_run("ERM", dataset, max_epoch=8, lr=0.05, exp_round=2)
    train(run)
    folder = run_dir(run)
    record = json.loads((folder / "result.json").read_text())
    assert record["seed"] == 207
    checkpoints = {}
    for split, name in (("val", "best.ckpt"), ("id_val", "id_best.ckpt")):
        scores, checkpoints[split] = (
            [e["splits"][split]["score"] for e in record["epochs"]],
            load_checkpoint(folder / name),
        )
        assert checkpoints[split]["epoch"] == record["selected"][split]["epoch"] == scores.index(pick(scores))
    assert load_checkpoint(folder / "last.ckpt")["epoch"] == 7
    order = [("id_val", "id_test"), ("id_val", "test"), ("val", "id_test"), ("val", "test"), ("val", "val")]
    expected = " ".join(f"{checkpoints[rule][f'{split}_score']:.4f}" for rule, split in order)
    assert (folder / "default.log").read_text().splitlines()[-1] == f"INFO: ChartInfo {expected}"


def test_without_a_shift_the_closing_line_has_test_and_validation():
    run = small_run("CIA", shift="no_shift")
    best = train(run).selected["val"]
    assert (run_dir(run) / "default.log").read_text().endswith(f"ChartInfo {best['test']:.4f} {best['val']:.4f}\n")


def test_idg_records_norms_and_the_agreement_with_true_edges():
    test = train(small_run("IDG", "GOODMotif", keep_ratio=1)).epochs[-1].splits["test"]
    assert test["norm"] > 0
    assert test["edge_recall"] == 1
    assert test["edge_precision"] == pytest.approx(12 / 28)  # chains of 3, 4, 5, 6, 7 and 3 edges, 2 true in each
    assert test["edge_f1"] == pytest.approx(24 / 40)


def test_eerm_cia_trains_and_saves_its_classifier_and_editors():
    run = small_run("EERM_CIA")
    initial, record = Trainer(run), train(run)
    saved = load_checkpoint(run_dir(run) / "last.ckpt")
    key = "classifier.classifier.0.weight"
    assert not torch.equal(saved["state_dict"][key], initial.network.state_dict()[key])
    assert not torch.equal(saved["training_state"]["method"]["editor"]["logits.0"], initial.method.editor.logits[0])
    assert (record.notes, record.nodes_seen) == ({"editor": "exact", "alignment": "exact"}, "training nodes")


def test_a_penalty_without_pairs_is_reported(capsys):
    record = train(small_run("CIA", train_bs=2, num_steps=1, model_layer=1, max_epoch=10))
    barren = sum(epoch.pairs == 0 for epoch in record.epochs)
    assert barren > 0
    assert f"found no pair in {barren} of 10 epochs" in capsys.readouterr().out


@needs_1_1_1
@pytest.mark.parametrize("algorithm", METHODS)
def test_methods_run_under_goods_own_pipeline(algorithm, monkeypatch, keep_goods_logger_out):
    dataset = "GOODCBAS" if algorithm in NODE_METHODS else "GOODMotif"
    settings = small_settings(algorithm, pipeline="Pipeline", save_gap=1)
    assert goodtg_here(arguments(config_path(algorithm, dataset), **settings), monkeypatch) == 0
    run = small_run(algorithm, dataset, pipeline="Pipeline")
    trained, initial = torch.load(run_dir(run) / "last.ckpt")["state_dict"], Trainer(run).network
    assert all(not torch.equal(trained[name], w) for name, w in initial.named_parameters() if name.endswith("weight"))


def test_erm_learns_the_real_webkb(real_data):
    path = config_path("ERM", "GOODWebKB", shift="concept")
    trainer = Trainer(load_config(path, dataset_root=real_data("GOODWebKB"), dim_hidden=32, lr=0.01))
    graph = trainer.evaluator.loaders["val"][0]
    assert [int(graph[f"{split}_mask"].sum()) for split in trainer.evaluator.loaders] == [282, 60, 60, 106, 109]
    assert [trainer.train_epoch(epoch) for epoch in range(10)][-1].splits["train"]["score"] > 0.7


@pytest.mark.skipif("GOOD_PLUGINS_OTHER_GOODTG" not in os.environ, reason="GOOD_PLUGINS_OTHER_GOODTG is not set")
@pytest.mark.parametrize("algorithm", METHODS)
def test_both_hosts_give_the_same_scores(algorithm):
    """The variable names the goodtg of an environment with the other GOOD and the same torch."""
    dataset = dataset_for(algorithm)
    ours = train(small_run(algorithm, dataset, exp_round=2))
    settings = small_settings(algorithm, exp_round=2, ckpt_dir="other")
    shell(os.environ["GOOD_PLUGINS_OTHER_GOODTG"], *arguments(config_path(algorithm, dataset), **settings))
    theirs = read_record(Path("other"))
    assert theirs.versions["GOOD"] != ours.versions["GOOD"]
    assert [epoch.splits for epoch in theirs.epochs] == [epoch.splits for epoch in ours.epochs]
