"""What training is given of a node task. Held-out labels are removed here, before any batch exists."""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import subgraph


def _only(mask: Tensor, values: Tensor) -> Tensor:
    hidden = values.clone()
    hidden[~mask] = torch.nan if values.is_floating_point() else -1
    return hidden


def training_view(graph: Data, reveal: bool = False) -> Data:
    """The graph with the labels and environment ids of training nodes alone, and no other field of the original.

    ``reveal`` adds ``all_y`` and ``all_env_id``, for the label scope ``all``.
    """
    mask = graph.train_mask
    view = Data(
        x=graph.x,
        edge_index=graph.edge_index,
        y=_only(mask, graph.y),
        env_id=_only(mask, graph.env_id),
        train_mask=mask,
        node_id=torch.arange(len(mask), device=mask.device),
        num_nodes=len(mask),
    )
    if reveal:
        view.all_y, view.all_env_id = graph.y, graph.env_id
    return view


def training_subgraph(graph: Data) -> Data:
    """The subgraph induced by the training nodes."""
    nodes = graph.train_mask.nonzero().view(-1)
    edge_index, _ = subgraph(nodes, graph.edge_index, relabel_nodes=True, num_nodes=len(graph.train_mask))
    fields = {key: graph[key][nodes] for key in ("x", "y", "env_id", "train_mask")}
    return Data(edge_index=edge_index, node_id=nodes, num_nodes=len(nodes), **fields)
