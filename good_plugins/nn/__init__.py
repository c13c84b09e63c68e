"""Encoders and the networks built on them. GCN, GIN and vGIN use GOOD's names for their weights."""

from .edge_mask import MaskedNetwork
from .editor import GraphEditor
from .encoder import Architecture
from .extractor import SubgraphNetwork
from .network import Network, Output

__all__ = ["Architecture", "GraphEditor", "MaskedNetwork", "Network", "Output", "SubgraphNetwork"]
