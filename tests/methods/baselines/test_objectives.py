"""Each objective against a slow transcription of its equations, in value and gradient."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, cross_entropy, leaky_relu
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, GCNConv, dense_mincut_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from good_plugins.methods.baselines.gtrans import Views, within_budget
from good_plugins.nn.encoder import Graph
from tests.helpers import assert_same_value_and_gradient

from .examples import (
    assert_objective,
    build,
    dense_adjacency,
    fix_draws,
    sampled_nodes,
    small_graphs,
    task_loss,
    weights_of,
)

pytestmark = pytest.mark.usefixtures("double")
on_node_backbones = pytest.mark.parametrize("backbone", ["GCN", "GAT"])
on_all_backbones = pytest.mark.parametrize("backbone", ["GCN", "GAT", "GIN", "vGIN"])


def batch_for(backbone):
    return small_graphs() if "GIN" in backbone else sampled_nodes()


@on_all_backbones
@pytest.mark.parametrize("moment", ["covariance", "good"])
def test_coral(backbone, moment):
    batch = batch_for(backbone)
    coral = build("Coral", batch, backbone, ood_param=3, moment=moment)
    logits, h, *_ = coral.run(batch)

    def moment_of(rows):
        mean = rows.mean(0)
        return rows.T.cov() if moment == "covariance" else (rows.T @ rows - mean.outer(mean)) / (len(rows) - 1)

    moments = [moment_of(h[batch.env_id == environment]) for environment in range(3)]
    gaps = [(first - second).square().mean() / 4 for first, second in itertools.permutations(moments, 2)]
    assert_objective(coral, batch, task_loss(logits, batch) + 3 * sum(gaps) / len(gaps))


@on_all_backbones
def test_dann(backbone):
    batch = batch_for(backbone)
    dann = build("DANN", batch, backbone, ood_param=3)
    dann.clock.progress, strength = 0.1, 2 / (1 + math.exp(-1)) - 1
    logits, h, *_ = dann.run(batch)
    reversed_h, training = (1 + strength) * h.detach() - strength * h, batch.env_id >= 0
    adversary = cross_entropy(dann.adversary(reversed_h)[training], batch.env_id[training])
    assert_objective(dann, batch, task_loss(logits, batch) + 3 * adversary)


def mixed_loss(logits, batch, partner, share):
    partners = Data(**{key: batch[key][partner] for key in ("y", "node_norm") if key in batch})
    return share * task_loss(logits, batch) + (1 - share) * task_loss(logits, partners)


@on_node_backbones
@pytest.mark.parametrize(("layers", "alpha"), [(1, 2), (3, 2), (3, 0)])
def test_mixup_of_nodes(backbone, layers, alpha):
    batch = sampled_nodes()
    mixup = build("Mixup", batch, backbone, layers=layers, ood_param=alpha)
    (partner, t), network, encoder = fix_draws(mixup, batch), mixup.network, mixup.network.encoder
    assert (0 < t < 1) if alpha else t == 1
    assert sorted(partner.tolist()) == list(range(48))
    assert torch.equal(partner[batch.y < 0], torch.arange(48)[batch.y < 0])

    def layer(depth, neighbours, edges, centre):
        ours, norm = [encoder.conv1, *encoder.convs][depth], [encoder.batch_norm1, *encoder.batch_norms][depth]
        conv = GCNConv(neighbours.size(1), 6) if backbone == "GCN" else GATConv(neighbours.size(1), 6, edge_dim=1)
        rows = torch.func.functional_call(conv, dict(ours.named_parameters()), (neighbours, edges, batch.edge_norm))
        rows = norm(rows + centre @ network.centres[depth].weight.T)
        return rows if 0 < depth == layers - 1 else rows.relu()

    edges, renumbered = batch.edge_index, partner.argsort()[batch.edge_index]
    h, mixed = batch.x, t * batch.x + (1 - t) * batch.x[partner]
    for depth in range(layers):
        mixed = t * layer(depth, h, edges, mixed) + (1 - t) * layer(depth, h[partner], renumbered, mixed)
        h = layer(depth, h, edges, h)
    assert_objective(mixup, batch, mixed_loss(network.classifier["classifier"](mixed), batch, partner, t))
    torch.testing.assert_close(mixup.predict(batch).h, h)


@pytest.mark.parametrize("backbone", ["GIN", "vGIN"])
def test_mixup_of_graphs(backbone):
    batch = small_graphs()
    mixup = build("Mixup", batch, backbone)
    (partner, t), h = fix_draws(mixup, batch), mixup.run(batch).h
    logits = mixup.network.classifier["classifier"](t * h + (1 - t) * h[partner])
    assert_objective(mixup, batch, mixed_loss(logits, batch, partner, t))


@on_node_backbones
def test_iga(backbone):
    batch = sampled_nodes()
    iga = build("IGA", batch, backbone, ood_param=3)
    logits, gradients = iga.run(batch).logits, []
    for environment in range(4):
        rows = batch.env_id == environment
        weight = batch.node_norm[rows] / batch.node_norm[rows].sum()
        risk = weight @ cross_entropy(logits[rows], batch.y[rows], reduction="none")
        parts = torch.autograd.grad(risk, weights_of(iga), create_graph=True)
        gradients.append(torch.cat([part.flatten() for part in parts]))
    penalty = sum((gradient - sum(gradients) / 4).square().sum() for gradient in gradients) / 4
    assert_objective(iga, batch, task_loss(logits, batch) + 3 * penalty)


def test_iga_with_fewer_passes_is_right_on_average():
    batch, rng = sampled_nodes(), np.random.default_rng(0)
    exact, estimating = build("IGA", batch).prepare(batch, 0, rng), build("IGA", batch, gradient_passes=1)
    draws = torch.cat([estimating.prepare(batch, 0, rng) for _ in range(1000)])
    assert (len(exact), len(draws)) == (3, 1000)
    # The penalty is linear in this matrix.
    assert (draws.T @ draws / 1000 - exact.T @ exact).norm() < 0.1 * (exact.T @ exact).norm()


@on_node_backbones
def test_matchdg(backbone):
    batch = sampled_nodes()
    matchdg = build("MatchDG", batch, backbone, ood_param=3)
    (logits, h, *_), y, terms = matchdg.run(batch), batch.y, []
    for label, (one, other) in itertools.product(range(3), itertools.combinations(range(4), 2)):
        cells = (((y == label) & (batch.env_id == each)).nonzero().view(-1) for each in (one, other))
        pairs = sorted(itertools.product(*cells), key=lambda pair: (h[pair[0]] - h[pair[1]]).norm())
        for i, j in pairs[: len(pairs) // 5]:
            score = (cosine_similarity(h[i], h) / 0.1).exp()
            terms.append(-(score[j] / (score[j] + score[(y >= 0) & (y != label)].sum())).log())
    assert matchdg.losses(batch, 0).pairs == len(terms) > 10
    assert_objective(matchdg, batch, task_loss(logits, batch) + 3 * sum(terms) / len(terms))


def test_matchdg_keeps_to_its_caps_and_draws_from_all_training_nodes():
    batch, rng = sampled_nodes(200), np.random.default_rng(0)
    batch.env_id[0] = 0
    matchdg = build("MatchDG", batch, cell_size=5, max_groups=4, negatives=7)
    draws = [matchdg.prepare(batch, 0, rng) for _ in range(60)]
    assert {(each.cells.rows.size(1), each.matches, len(each.negatives)) for each in draws} == {(5, 4 * 5, 7)}
    assert torch.equal(torch.cat([each.cells.rows.view(-1) for each in draws]).unique(), (batch.y >= 0).nonzero()[:, 0])
    assert all((batch.y[each.negatives] >= 0).all() for each in draws)


@on_node_backbones
def test_gtrans(backbone):
    batch = sampled_nodes()
    gtrans = build("GTrans", batch, backbone)
    x, edges, weight = batch.x.requires_grad_(), batch.edge_index, batch.edge_norm.requires_grad_()
    kept, shuffled = views = Views.draw(Graph.of(batch).edges)
    assert len(kept.unique()) == round(0.95 * len(weight))

    def embed(x, edges, weight):
        z = gtrans.run(Data(x=x, edge_index=edges, edge_norm=weight)).embedding
        return z / z.norm(dim=1, keepdim=True)

    z, similar, dissimilar = (
        embed(x, edges, weight),
        embed(x, edges[:, kept], weight[kept]),
        embed(x[shuffled], edges, weight),
    )
    reference = (1 - (z * similar).sum(1)).mean() - (1 - (z * dissimilar).sum(1)).mean()
    assert_same_value_and_gradient(gtrans.surrogate(Graph.of(batch), views), reference, [x, weight])


@pytest.mark.parametrize(("budget", "nearest"), [(2, [1, 0.6, 0.4, 0, 0]), (3, [1, 0.9, 0.7, 0.2, 0])])
def test_gtrans_projects_on_its_budget(budget, nearest):
    projected = within_budget(torch.tensor([1.6, 0.9, 0.7, 0.2, -0.5]), budget)
    assert projected.tolist() == pytest.approx(nearest, abs=1e-6)


@on_node_backbones
@pytest.mark.parametrize(("moments", "epoch"), [("sums", 0), ("means", 5), ("sums", 4)])
def test_cit(backbone, moments, epoch):
    batch = sampled_nodes()
    cit = build("CIT", batch, backbone, clusters=4, cluster_moments=moments)
    moves, terms = fix_draws(cit, batch, epoch), []
    assert moves is None if epoch == 4 else len(moves.nodes.unique()) == 9
    edges, weight = gcn_norm(batch.edge_index, batch.edge_norm, 48)
    adjacency = dense_adjacency(Data(x=batch.x, edge_index=edges, edge_norm=weight))

    def transfer(depth, z):
        if depth == 1:
            return z
        terms.extend(dense_mincut_pool(z, adjacency, cit.assign(z))[2:])
        s = cit.assign(z).softmax(1)
        columns = s.T if moments == "sums" else s.T / s.sum(0)[:, None]
        c = torch.stack([column @ z for column in columns])
        v = torch.stack(
            [(column @ (z - centre).square() + 1e-10).sqrt() for column, centre in zip(columns, c, strict=True)]
        )
        rows = list(z)
        for i, onward, e1, e2 in zip(moves.nodes, moves.onward, *moves.noise, strict=True) if moves else ():
            k, j = s[i].argmax(), (s[i].argmax() + onward) % 4
            assert j != k
            rows[i] = (z[i] - c[k]) / v[k] * (v[j] + e1 * v.std(0)) + c[j] + e2 * c.mean(1).std()
        return torch.stack(rows)

    task = task_loss(cit.run(batch, transfer).logits, batch)
    reference = 0.5 * task + 0.3 * terms[0] + 0.2 * terms[1]
    # The product adds 1e-10 under more square roots than this does.
    assert_same_value_and_gradient(cit.losses(batch, epoch).total(), reference, weights_of(cit), rtol=1e-4, atol=1e-5)


@on_node_backbones
@pytest.mark.parametrize("gate", ["node", "graph"])
@pytest.mark.parametrize("training", [True, False])
def test_canet(backbone, gate, training):
    batch = sampled_nodes()
    canet = build("CaNet", batch, backbone, ood_param=3, gate=gate, temperature=2)
    encoder, adjacency = canet.network.train(training).encoder, dense_adjacency(batch)
    scale = adjacency.sum(1).rsqrt().nan_to_num(posinf=0)
    normalised = scale[:, None] * adjacency * scale
    copies = dense_adjacency(Data(x=batch.x, edge_index=batch.edge_index, edge_norm=batch.edge_norm**0))

    def expert(layer, k, h):
        if backbone == "GCN":
            return torch.cat([normalised @ h, h], 1) @ layer.weight[k].T
        rows = h @ layer.weight[k].T
        score = leaky_relu(rows @ layer.attention[k, 0] + (rows @ layer.attention[k, 1])[:, None], 0.2)
        attention = score.exp() * copies.fill_diagonal_(1).clone()
        return attention / attention.sum(1, keepdim=True) @ rows

    torch.manual_seed(2)
    h, divergence = encoder.first(batch.x).relu(), 0
    for gating, layer in zip(encoder.gates, encoder.experts, strict=True):
        u = gating.own(h) + (gating.neighbours(normalised @ h) if gate == "graph" else 0)
        e = ((u - torch.empty_like(u).exponential_().log()) / 2 if training else u).softmax(1)
        divergence += (e * u.softmax(1).log()).sum() / (3 * 48)
        h = (h + sum(e[:, k, None] * expert(layer, k, h) for k in range(3))).relu()
    torch.manual_seed(2)
    assert_objective(canet, batch, task_loss(canet.network.classifier["classifier"](h), batch) + 3 * divergence)


@on_node_backbones
def test_eerm(backbone):
    batch, drawn = sampled_nodes(), []
    eerm = build("EERM", batch, backbone, ood_param=3, environments=3)
    eerm.editor.register_forward_hook(lambda module, inputs, output: drawn.extend(output[0]))
    total = eerm.losses(batch, 0).total()
    risks = [task_loss(eerm.network(Data(x=batch.x, edge_index=edges)), batch) for edges in drawn]
    mean = sum(risks) / 3
    assert_same_value_and_gradient(total, sum((risk - mean) ** 2 for risk in risks) / 2 + 3 * mean, weights_of(eerm))
