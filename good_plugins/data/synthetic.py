"""The two synthetic node datasets of the CIA paper, with the fields of GOOD's node datasets."""

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

from ..errors import InputError
from ..options import Options, option
from .catalog import GENERATION_SEED, SPLITS

_TRAINING_ENVIRONMENTS = 3


class CSBMOptions(Options):
    csbm_nodes: int = option(3000, "The number of nodes.", ge=100, le=20_000_000)
    csbm_classes: int = option(5, "The number of classes.", ge=2, le=1000)
    csbm_degree: float = option(6.0, "The mean degree.", gt=0, le=1000)
    csbm_features: int = option(64, "The feature width; half is invariant and half spurious.", ge=4, le=100_000)
    csbm_shift: float = option(1.0, "How far the spurious features and neighbourhoods move, 0 to 1.", ge=0, le=1)
    csbm_homophily: float = option(0.7, "The mean share of same-class neighbours in training.", gt=0, lt=1)
    csbm_noise: float = option(1.0, "σ, the features' standard deviation around their unit-length means.", ge=0)
    csbm_train_share: float = option(0.4, "The share of nodes that are for training.", ge=0.05, le=0.8)


def _graph(x: np.ndarray, y: np.ndarray, edges: np.ndarray, split: np.ndarray, env: np.ndarray, shift: str) -> Data:
    """``split`` indexes ``SPLITS``."""
    edge_index = to_undirected(remove_self_loops(torch.from_numpy(edges))[0], num_nodes=len(y))
    masks = {name: torch.from_numpy(split == index) for index, name in enumerate(SPLITS)}
    if shift == "no_shift":
        masks["val"], masks["test"] = masks["val"] | masks.pop("id_val"), masks["test"] | masks.pop("id_test")
    return Data(
        x=torch.from_numpy(x).float(),
        edge_index=edge_index,
        y=torch.from_numpy(y),
        env_id=torch.from_numpy(np.where(split == 0, env, -1)),
        **{f"{name}_mask": mask for name, mask in masks.items()},
    )


def _splits(rng: np.random.Generator, nodes: int, train_share: float) -> np.ndarray:
    rest = 1 - train_share
    bounds = np.cumsum([train_share, rest / 6, rest / 6, rest / 3])
    return np.searchsorted(bounds * nodes, rng.permutation(nodes), side="right")


def toy(shift: str, nodes: int = 2000) -> Data:
    """Appendix C.3: four classes; features 0 and 1 are invariant, 2 and 3 spurious; a random graph.

    The paper gives no size, degree or validation set: the mean degree is 2, and validation is drawn as the test.
    """
    rng = np.random.default_rng(GENERATION_SEED)
    y, split = rng.integers(4, size=nodes), _splits(rng, nodes, 0.5)
    env = np.where(split < SPLITS.index("val"), rng.integers(2, size=nodes), 2)
    corners = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    spurious = 3 * corners[(y + env) % 4] if shift == "concept" else np.repeat(2 * (env[:, None] + 1), 2, axis=1)
    x = np.hstack([corners[y], spurious]) + rng.standard_normal((nodes, 4))
    return _graph(x, y, rng.integers(nodes, size=(2, nodes)), split, env, shift)


def _unit_directions(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    """Orthonormal where the width allows it."""
    directions = rng.standard_normal((count, width))
    if count <= width:
        return np.linalg.qr(directions.T)[0].T
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def csbm(shift: str, options: CSBMOptions) -> Data:
    """Definition 4.1: x = [N(μ_c, σ²), N(μ_c^e, σ²)], and each node has its own share of same-class neighbours.

    Under concept shift the spurious mean depends on class and environment, under covariate shift on the
    environment alone. Validation and test each have an environment of their own, with lower homophily.
    """
    rng = np.random.default_rng(GENERATION_SEED)
    nodes, classes, half = options.csbm_nodes, options.csbm_classes, options.csbm_features // 2
    edges = round(nodes * options.csbm_degree / 2)
    if classes > nodes or max(edges, nodes * options.csbm_features // 8) > 1 << 29:
        raise InputError("CSBMOOD needs csbm_classes ≤ csbm_nodes, under 2^29 edges and under 2^32 feature values.")
    y, split = rng.permutation(nodes) % classes, _splits(rng, nodes, options.csbm_train_share)
    shifted = (split >= SPLITS.index("val")) & (shift != "no_shift")
    env = np.where(shifted, split - SPLITS.index("val") + _TRAINING_ENVIRONMENTS, rng.integers(3, size=nodes))

    groups, strength = classes if shift == "concept" else 1, options.csbm_shift
    directions = _unit_directions(rng, (_TRAINING_ENVIRONMENTS + 3) * groups, half).reshape(-1, groups, half)
    spurious = np.sqrt(1 - strength) * directions[-1] + np.sqrt(strength) * directions[:-1]
    x = rng.standard_normal((nodes, options.csbm_features), dtype=np.float32) * np.float32(options.csbm_noise)
    x[:, :-half] += _unit_directions(rng, classes, options.csbm_features - half).astype(np.float32)[y]
    x[:, -half:] += spurious.astype(np.float32)[env, y % groups]

    mean = options.csbm_homophily * (1 - 0.3 * strength * shifted)
    homophily = rng.beta(10 * mean, 10 * (1 - mean))
    source = rng.integers(nodes, size=edges)
    other_class = (y[source] + rng.integers(1, classes, size=edges)) % classes
    wanted = np.where(rng.random(edges) < homophily[source], y[source], other_class)
    size = np.bincount(y)
    target = np.argsort(y, kind="stable")[(size.cumsum() - size)[wanted] + rng.integers(size[wanted])]
    return _graph(x, y, np.stack([source, target]), split, env, shift)
