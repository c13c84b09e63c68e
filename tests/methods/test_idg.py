import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch, Data
from torch_geometric.utils import erdos_renyi_graph

from good_plugins.methods import IDG, Task
from good_plugins.methods.base import adam
from good_plugins.nn import Architecture, Network
from good_plugins.nn.encoder import Graph
from good_plugins.nn.extractor import kept_subgraph
from tests.helpers import same_weights, snapshot


def graphs():
    """Constant features, so that many scores tie; sizes a hundredfold apart; two graphs without edges."""
    shapes = [(3, 1.0), (300, 0.02), (1, 0.0), (8, 0.5), (4, 0.0), (6, 1.0)]
    return [
        Data(
            x=torch.ones(nodes, 2),
            edge_index=erdos_renyi_graph(nodes, p) if p else torch.empty(2, 0).long(),
            y=torch.tensor([i % 3]),
        )
        for i, (nodes, p) in enumerate(shapes)
    ]


def method(backbone="GIN", **options):
    options = IDG.options_type(**options)
    network = IDG.build_network(Architecture(backbone, 2, 3, 16), options)
    return IDG(network, options, Task("graph", "multi-class", cross_entropy, Data()))


def step(idg, stage, batch, epoch=0):
    torch.manual_seed(1)
    optimizer = adam(idg.parameter_groups(), lr=0.01, weight_decay=0.1)
    idg.enter(stage)
    idg.losses(batch, epoch).total().backward()
    optimizer.step()
    optimizer.zero_grad()


@pytest.mark.parametrize("stage", IDG.stages)
def test_each_stage_leaves_the_other_network_alone(stage):
    idg = method()
    before = snapshot(idg.network)
    step(idg, stage, Batch.from_data_list(graphs()))
    moved = {key for key, value in idg.network.state_dict().items() if not torch.equal(value, before[key])}
    assert {key.startswith("extractor") for key in moved} == {stage == "extractor"}


def test_the_norm_term_moves_the_extractor_and_never_the_predictor():
    batch, results = Batch.from_data_list(graphs()), []
    for weight in (0.0, 100.0):
        torch.manual_seed(0)
        idg = method(ood_param=weight)
        for stage in idg.stages:
            step(idg, stage, batch)
        results.append(
            [snapshot(idg.network.get_submodule(name)) for name in ("feat_encoder", "classifier", "extractor")]
        )
    assert list(map(same_weights, *results)) == [True, True, False]


def test_the_extractors_loss_is_the_papers():
    idg, batch = method(), Batch.from_data_list(graphs())
    idg.enter("extractor")
    idg.network.eval()
    output = idg.network.run(Graph.of(batch))
    entropy = torch.distributions.Bernoulli(output.edge_score).entropy().mean()
    expected = cross_entropy(output.logits, batch.y) - 0.1 * output.h.norm(dim=1).log().mean() + 0.01 * entropy
    torch.testing.assert_close(idg.losses(batch, 0).total(), expected)
    idg.options = IDG.options_type(ood_param=0, entropy_weight=0, extractor_task_loss=False)
    assert idg.losses(batch, 0).total() == 0


def test_selection_noise_lets_every_edge_be_kept_in_both_stages():
    idg, graph = method(selection_noise=1), Graph.of(Batch.from_data_list(graphs()))
    for stage in idg.stages:
        idg.enter(stage)
        assert torch.stack([idg.network.run(graph).kept for _ in range(60)]).any(0).all()


def test_the_weighted_readout_pools_by_mean_edge_score():
    network, graph = method(weighted_readout=True).network.eval(), Graph.of(Batch.from_data_list(graphs()[3:4]))
    output = network.run(graph)
    subgraph = kept_subgraph(graph, output.edge_score, output.kept)
    target = subgraph.edges.index[1]
    weight = torch.stack([subgraph.edge_weight[target == node].mean() for node in range(len(subgraph.x))])
    torch.testing.assert_close(output.h[0], weight @ network.encoder(subgraph) / weight.sum())


@pytest.mark.parametrize("options", [{}, {"selection_noise": 1, "weighted_readout": True}, {"keep_nodes": True}])
@pytest.mark.parametrize("backbone", ["GIN", "vGIN"])
def test_a_prediction_does_not_depend_on_its_batch(backbone, options, device):
    network, each = method(backbone, **options).network.to(device).eval(), graphs()
    alone = torch.cat([network(Batch.from_data_list([graph]).to(device)) for graph in each])
    torch.testing.assert_close(network(Batch.from_data_list(each).to(device)), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("ratio", [0.5, 1.0])
def test_both_directions_share_their_fate_and_each_graph_keeps_its_share(ratio):
    batch = Batch.from_data_list(graphs())
    output = method(keep_ratio=ratio).network.run(Graph.of(batch))
    for values in (output.edge_score, output.kept.float()):
        dense = torch.zeros(batch.num_nodes, batch.num_nodes).index_put(tuple(batch.edge_index), values)
        assert torch.equal(dense, dense.T)
    owner = batch.batch[batch.edge_index[0]]
    assert torch.equal(owner[output.kept].bincount() / 2, (owner.bincount() / 2 * ratio).ceil())


def test_nodes_without_kept_edges_are_left_out_unless_the_graph_has_none():
    path = Data(x=torch.arange(3.0)[:, None], edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]))
    bare = Data(x=torch.tensor([[7.0], [8.0]]), edge_index=torch.empty(2, 0).long())
    kept = torch.tensor([False, False, True, True])
    subgraph = kept_subgraph(Graph.of(Batch.from_data_list([path, bare])), torch.tensor([0.1, 0.1, 0.5, 0.5]), kept)
    assert subgraph.x.view(-1).tolist() == [1, 2, 7, 8]
    assert subgraph.edges.index.tolist() == [[0, 1], [1, 0]]
    assert subgraph.edge_weight.tolist() == [0.5, 0.5]


def test_warmup_keeps_whole_graphs_and_then_lowers_the_share_evenly():
    idg, batch = method(warmup=2, keep_ratio=0.6), Batch.from_data_list(graphs()[1:2])
    shares = []
    for epoch in range(5):
        idg.losses(batch, epoch)
        shares.append(idg.run(batch).kept.float().mean().item())
    assert shares == pytest.approx([1, 1, 0.8, 0.6, 0.6], abs=0.005)


@pytest.mark.parametrize(("epoch", "moves"), [(1, False), (2, True)])
def test_the_extractor_rests_during_warmup(epoch, moves):
    idg = method(warmup=2)
    before = snapshot(idg.network.extractor.encoder)
    step(idg, "extractor", Batch.from_data_list(graphs()), epoch)
    assert same_weights(before, snapshot(idg.network.extractor.encoder)) != moves


def test_saved_weights_keep_the_share_of_their_epoch():
    idg, other, batch = method(warmup=4), method(warmup=4), Batch.from_data_list(graphs())
    idg.losses(batch, 5)
    other.network.load_state_dict(idg.network.state_dict())
    assert other.network.extractor.ratio == 0.75
    assert torch.equal(other.network.eval()(batch), idg.network.eval()(batch))


def test_with_its_nodes_kept_the_predictor_reads_the_graph_without_the_dropped_edges():
    network, batch = method(keep_nodes=True, score_scale=2).network.eval(), Batch.from_data_list(graphs())
    output = network.run(Graph.of(batch))
    batch.edge_index, batch.edge_norm = batch.edge_index[:, output.kept], 2 * output.edge_score[output.kept]
    torch.testing.assert_close(output.logits, Network.run(network, Graph.of(batch)).logits)
