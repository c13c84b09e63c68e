import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data

from good_plugins.errors import InputError
from good_plugins.functional import cia_penalty
from good_plugins.methods import EERMCIA, Task
from good_plugins.nn import Architecture, Network
from tests.helpers import awkward_edges


def method(nodes=12, **options):
    graph = Data(x=3 * torch.randn(nodes, 4), edge_index=awkward_edges(nodes, nodes), y=torch.arange(nodes) % 2)
    network = Network(Architecture("GCN", 4, 2, 8, 1, dropout=0.0))
    return EERMCIA(network, EERMCIA.options_type(**options), Task("node", "multi-class", cross_entropy, graph)), graph


def test_editor_steps_raise_the_variance_of_the_losses():
    eerm, graph = method(nodes=5, environments=2, edits=1, editor_lr=0.03)
    eerm.network.eval()
    variances = torch.stack([eerm.inner_step(graph, train_network=False)[1].var() for _ in range(1200)])
    assert variances[-200:].mean() > 2 * variances[:100].mean()


@pytest.mark.parametrize("penalty", ["cia", "variance"])
def test_the_update_uses_the_last_inner_steps_graphs(penalty):
    eerm, graph = method(environments=3, inner_steps=4, edits=2, penalty=penalty, ood_param=0.5)
    drawn = []
    eerm.editor.register_forward_hook(lambda module, inputs, output: drawn.extend(output[0]))
    total = eerm.losses(graph, 0).total()
    assert len(drawn) == 12
    seen = []
    eerm.network.classifier["classifier"].register_forward_hook(lambda module, inputs, output: seen.append(inputs[0]))
    losses = torch.stack([cross_entropy(eerm.network(Data(x=graph.x, edge_index=e)), graph.y) for e in drawn[-3:]])
    alignment = cia_penalty(torch.cat(seen), graph.y.repeat(3), torch.arange(3).repeat_interleave(12)).value
    torch.testing.assert_close(total, losses.mean() + 0.5 * (alignment if penalty == "cia" else losses.var()))
    total.backward()
    assert all(parameter.grad is not None for parameter in eerm.network.parameters())


@pytest.mark.parametrize(("exact_nodes", "width", "form"), [(40, 40, "exact"), (39, 6, "candidate table")])
def test_one_editor_has_both_forms(exact_nodes, width, form):
    eerm, graph = method(nodes=40, exact_nodes=exact_nodes, candidates=6, edits=2, pair_budget=10, pair_samples=50)
    assert eerm.editor.logits[0].shape == (40, width)
    assert eerm.notes() == {"editor": form, "alignment": "sampled"}
    before, after = ({*map(tuple, index.T.tolist())} for index in (graph.edge_index, eerm.editor()[0][0]))
    assert sorted(target for _, target in before ^ after) == sorted([*range(40)] * 2)
    assert eerm.losses(graph, 0).pairs == 50


def test_more_edits_than_candidates_are_refused():
    with pytest.raises(InputError, match="only 12 candidates"):
        method(edits=13)
