"""Batches of graphs cut from packed tensors on the device, with no loop over graphs."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..functional.sparse import gather_runs, pointers


class PackedGraphs:
    """A split in the form that PyG's ``InMemoryDataset`` stores it: concatenated tensors and their slices."""

    def __init__(self, data: Data, slices: dict[str, Tensor], device: torch.device, bonds: bool) -> None:
        self.edge_fields = [key for key in ("edge_attr", "edge_gt")[0 if bonds else 1 :] if key in data]
        self.graph_fields = [key for key in ("y", "env_id") if key in data]
        self.data = Data(**{key: data[key] for key in ("x", "edge_index", *self.edge_fields, *self.graph_fields)})
        self.data.x = self.data.x.long() if bonds else self.data.x.float()
        self.data.to(device)
        self.node_pointer, self.edge_pointer = slices["x"].to(device), slices["edge_index"].to(device)

    def __len__(self) -> int:
        return len(self.node_pointer) - 1

    def __getitem__(self, graphs: Tensor) -> Data:
        graphs = graphs.to(self.node_pointer.device)
        nodes, node_owner = gather_runs(self.node_pointer, graphs)
        edges, edge_owner = gather_runs(self.edge_pointer, graphs)
        ptr = pointers(self.node_pointer[graphs + 1] - self.node_pointer[graphs])
        return Data(
            x=self.data.x.index_select(0, nodes),
            edge_index=self.data.edge_index[:, edges] + ptr[edge_owner],
            batch=node_owner,
            ptr=ptr,
            **{key: self.data[key][edges] for key in self.edge_fields},
            **{key: self.data[key][graphs] for key in self.graph_fields},
        )


class GraphBatches:
    """When shuffled, the graphs of a short last batch join the others: all are trained on, and none alone."""

    def __init__(self, graphs: PackedGraphs, batch_size: int, shuffle: bool) -> None:
        self.graphs, self.batch_size, self.shuffle = graphs, batch_size, shuffle

    def __len__(self) -> int:
        whole, rest = divmod(len(self.graphs), self.batch_size)
        return max(whole, 1) if self.shuffle else whole + bool(rest)

    def __iter__(self) -> Iterator[Data]:
        order = (torch.randperm if self.shuffle else torch.arange)(len(self.graphs))
        return (self.graphs[part] for part in order.tensor_split(len(self)))
