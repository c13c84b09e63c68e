"""What a step asks of a device. The counts are exact, so they need no GPU."""

import collections
import copy
import threading

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected

from good_plugins import register_method
from good_plugins.data.batching import NodeData
from good_plugins.data.molecule_codes import ATOM_SIZES, BOND_SIZES
from good_plugins.data.sampler import RandomWalkSampler
from good_plugins.data.withholding import training_view
from good_plugins.functional.sparse import sparse_if_cheaper
from good_plugins.functional.transfer import in_one_copy
from good_plugins.methods import CIA, METHODS, Task
from good_plugins.nn import Architecture
from good_plugins.nn.encoder import Graph
from good_plugins.training import evaluation, feeding
from good_plugins.training.loaders import build_loaders
from good_plugins.training.trainer import Trainer
from tests.helpers import same_weights, small_run

CPU, META = torch.device("cpu"), torch.device("meta")
# The size of their result, or the result itself, is needed on the host.
WAITS = {"_local_scalar_dense", "nonzero", "bincount", "_unique2", "unique_consecutive", "masked_select", "equal"}


class Counted(TorchDispatchMode):
    """Operations other than views, on this thread."""

    def __init__(self):
        super().__init__()
        self.operations = collections.Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not operation.is_view:
            self.operations[operation.overloadpacket.__name__] += 1
        return operation(*args, **kwargs or {})


def method_on(task, architecture, name, **options):
    options = METHODS[name].options_type(**options)
    return METHODS[name](METHODS[name].build_network(architecture, options), options, task)


def cora_sized(name, classes, backbone="GCN", **options):
    """GOOD-Cora's nodes, degree, features, batch and width. Most edges stay within a class."""
    y = (torch.rand(19_793).square() * classes).long().sort().values
    source = torch.randint(len(y), (63_000,))
    target = torch.where(torch.rand(len(source)) < 0.6, source + torch.randint(1, 60, source.shape), source.flip(0))
    words = torch.stack([torch.arange(len(y)).repeat_interleave(5), torch.randint(8710, (5 * len(y),))])
    x = torch.sparse_coo_tensor(words, torch.ones(words.size(1)), check_invariants=False).coalesce()
    fields = {"y": y, "env_id": torch.randint(10, y.shape), "train_mask": torch.rand(len(y)) < 0.44}
    edges = to_undirected(torch.stack([source, target % len(y)]))
    seen = training_view(NodeData(x=sparse_if_cheaper(x, CPU), edge_index=edges, num_nodes=len(y), **fields))
    task = Task("node", "multi-class", cross_entropy, seen)
    method = method_on(task, Architecture(backbone, 8710, classes), name, **options)
    return method, RandomWalkSampler(seen, 4096, 3, sample_coverage=1).sample()


def molecules(name, **options):
    def codes(rows, sizes):
        return torch.stack([torch.randint(size, (rows,)) for size in sizes], 1)

    edges = to_undirected(torch.stack([torch.arange(26), torch.arange(26).roll(1)]))
    graphs = [Data(codes(26, ATOM_SIZES), edges, codes(52, BOND_SIZES), torch.randint(2, (1,))) for _ in range(32)]
    architecture = Architecture("vGIN", 9, 2, atom_sizes=ATOM_SIZES, bond_sizes=BOND_SIZES)
    task = Task("graph", "multi-class", cross_entropy, Data())
    return method_on(task, architecture, name, **options), Data(**Batch.from_data_list(graphs).to_dict())


def assert_step(method, batch, most, monkeypatch, stage="train", read_backs=0):
    """On the CPU, and on a device without values, which can answer only the read-backs that are allowed."""
    method.prepare_batch(batch, 50, np.random.default_rng(0))
    method.enter(stage)
    answers, tolist = [], torch.Tensor.tolist

    def answered(tensor):
        if not tensor.is_meta:
            answers.append(tolist(tensor))
        return answers[-1]

    monkeypatch.setattr(torch.Tensor, "tolist", answered)
    for device in (CPU, META):
        method.network.zero_grad()
        method.to(device)
        arrived = in_one_copy(batch, device)
        with Counted() as counted:
            losses = method.losses(arrived, 50)
            losses.total().backward()
        print(f"{method.name}, {stage}, on {device}: {counted.operations.total()} operations")
        assert counted.operations.total() <= most
        assert not WAITS & counted.operations.keys()
        assert (len(answers), losses.total().device, losses.pairs != 0) == (read_backs, device, True)


@pytest.mark.parametrize(
    ("name", "classes", "options", "most"),
    [
        ("ERM", 70, {}, 100),
        *(("CIA", classes, {}, 250) for classes in (2, 7, 70, 700)),
        ("CIA_LRA", 70, {"hops": 6}, 450),
        ("CIA_LRA", 70, {"weight_cutoff": 0, "backbone": "GAT"}, 650),
        ("CIA_LRA_PL", 70, {"hops": 6, "weight_smoothing": 0.1}, 450),
    ],
)
def test_a_node_step_is_short_and_never_waits(name, classes, options, most, monkeypatch):
    method, batch = cora_sized(name, classes, **options)
    method.observe(torch.randn(19_793, classes))
    assert_step(method, batch, most, monkeypatch)


@pytest.mark.parametrize(
    ("name", "stage", "most", "read_backs"),
    [("ERM", "train", 200, 0), ("IDG", "predictor", 400, 1), ("IDG", "extractor", 400, 1)],
)
def test_a_graph_step_is_short_and_waits_only_for_the_subgraphs_size(name, stage, most, read_backs, monkeypatch):
    assert_step(*molecules(name), most, monkeypatch, stage, read_backs)


def test_idg_with_all_nodes_kept_is_short_and_never_waits(monkeypatch):
    assert_step(*molecules("IDG", keep_nodes=True, warmup=30), 400, monkeypatch, "extractor")


@pytest.mark.parametrize("name", ["EERM", "EERM_CIA"])
def test_an_editing_step_waits_only_for_the_sizes_of_its_graphs(name, monkeypatch):
    graph = Data(torch.randn(40, 5), torch.randint(40, (2, 90)), y=torch.arange(40) % 3)
    method = method_on(Task("node", "multi-class", cross_entropy, graph), Architecture("GCN", 5, 3), name)
    monkeypatch.setattr(method.editor_optimizer, "step", lambda: None)
    assert_step(method, graph, 2200, monkeypatch, read_backs=1)


def test_a_batch_travels_in_one_copy_and_arrives_whole(device):
    parts = [torch.arange(6).view(2, 3).T, torch.empty(0, 4), torch.tensor(2.5).half(), torch.rand(5) < 0.5]
    value = {"parts": parts, "again": parts[0], "function": lambda: 1, "sparse": torch.eye(2).to_sparse()}
    arrived = in_one_copy(value, device)
    torch.testing.assert_close(arrived["parts"], [part.to(device) for part in parts])
    assert arrived["again"] is arrived["parts"][0]
    assert (arrived["function"], arrived["sparse"].device.type) == (value["function"], device.type)
    assert len({part.untyped_storage().data_ptr() for part in arrived["parts"]}) == 1


@pytest.mark.usefixtures("storage")
class TestInARun:
    CASES = (("CIA_LRA_PL", "GOODWebKB"), ("CIA", "GOODCBAS"), ("IDG", "GOODHIV"), ("EERM_CIA", "GOODWebKB"))

    @pytest.mark.parametrize("case", CASES, ids="-".join)
    def test_neither_the_threads_nor_the_copy_change_a_result(self, case, monkeypatch):
        weights = []
        for threads in (0, 1, 5):
            trainer = Trainer(small_run(*case, num_steps=7))
            trainer.batches.threads = threads
            for epoch in range(3):
                trainer.train_epoch(epoch)
            weights.append(trainer.network.state_dict())
            monkeypatch.setattr(feeding, "to_device", in_one_copy)
        assert all(same_weights(weights[0], other) for other in weights[1:])

    @pytest.mark.parametrize("case", [*CASES[:2], ("CIA", "GOODHIV")], ids="-".join)
    def test_all_that_a_step_or_an_evaluation_reads_is_on_the_device(self, case, monkeypatch):
        trainer = Trainer(run := small_run(*case))
        monkeypatch.setattr(type(run), "device", META)
        loaders = build_loaders(run.source.load(), run)
        loaders.train.method = method = trainer.method
        method.network.to(META)
        for batch in loaders.train.begin(0, 0 if "PL" in case[0] else 2):
            method.losses(batch, batch.prepared.epoch).total().backward()
        assert loaders.seen.y.is_meta
        assert all(method.run(batch).logits.is_meta for batch in loaders.evaluation["val"])

    def test_batches_are_prepared_beside_training_each_on_one_thread(self, monkeypatch):
        monkeypatch.setattr(feeding, "_NODES_WORTH_A_THREAD", 60)
        seen = []

        @register_method
        class Watched(CIA):
            def prepare(self, batch, epoch, rng):
                seen.append((threading.current_thread(), torch.get_num_threads()))
                return super().prepare(batch, epoch, rng)

        before = torch.get_num_threads()
        torch.set_num_threads(2)
        try:
            Trainer(small_run("Watched", max_epoch=1, train_bs=20, penalty_start=0)).train_epoch(0)
            assert torch.get_num_threads() == 2
        finally:
            torch.set_num_threads(before)
        assert [(thread is threading.current_thread(), team) for thread, team in seen] == [(False, 1)] * 2

    @pytest.mark.parametrize(
        "change",
        [
            lambda batch: batch.update({"edge_index": torch.stack([batch.edge_index[0].roll(9), batch.edge_index[1]])}),
            lambda batch: batch.edge_index[0].copy_(batch.edge_index[0].roll(1)),
            lambda batch: batch.edge_norm.mul_(torch.linspace(0, 1, batch.num_edges)),
            lambda batch: batch.y.clamp_(max=1),
        ],
    )
    def test_what_was_prepared_is_not_used_for_a_batch_that_has_changed(self, change):
        trainer = Trainer(small_run("CIA_LRA", train_bs=30))
        trainer.network.eval()
        batch = in_one_copy(next(trainer.batches.begin(0, 2)), CPU)
        assert Graph.of(batch).edges is batch.structure
        assert trainer.method.prepared(batch, 2) is batch.prepared.value
        before = trainer.method.losses(batch, 2).total()
        change(batch)
        plain = copy.copy(batch).update({"structure": None, "prepared": None})
        assert before != trainer.method.losses(batch, 2).total() == trainer.method.losses(plain, 2).total()

    @pytest.mark.parametrize("dataset", ["GOODWebKB", "GOODHIV"])
    def test_an_epoch_reads_each_split_back_once_and_neither_waits_nor_sorts_before(self, dataset, monkeypatch):
        monkeypatch.setattr(feeding, "_NODES_WORTH_A_THREAD", 0)
        trainer = Trainer(small_run("CIA", dataset, val_bs=2, test_bs=2))
        trainer.train_epoch(0)
        on_host, splits = evaluation._on_host, []

        def counting(*tensors):
            splits.append(counted.operations.copy())
            return on_host(*tensors)

        monkeypatch.setattr(evaluation, "_on_host", counting)
        monkeypatch.setattr(trainer.optimizer, "step", lambda: None)
        with Counted() as counted:
            trainer.train_epoch(1)
        # Later counts include GOOD's metric code, which works on the copies on the host.
        assert len(splits) == 5
        assert not {*WAITS, "sort", "searchsorted"} & splits[0].keys()
