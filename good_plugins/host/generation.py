"""Building a dataset with GOOD's own generator, once, from a fixed seed."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import MoleculeNet
from torch_geometric.utils import smiles
from tqdm import tqdm

from ..data.archives import DatasetFolder, staging
from ..data.catalog import GENERATION_SEED, SHIFTS


def in_host_vocabulary(molecule: Data) -> Data:
    """Current PyG numbers atom and bond features differently from GOOD's encoders and its official files."""
    from GOOD.utils import data as host_maps

    for codes, theirs, hosts in (
        (molecule.x, smiles.x_map, host_maps.x_map),
        (molecule.edge_attr, smiles.e_map, host_maps.e_map),
    ):
        for column, (feature, values) in enumerate(hosts.items()):
            if theirs[feature] != values:
                other = next((values.index(name) for name in ("misc", "CHI_OTHER") if name in values), 0)
                table = [values.index(value) if value in values else other for value in theirs[feature]]
                codes[:, column] = torch.tensor(table)[codes[:, column]]
    return molecule


def _molecules(root: str, name: str) -> Iterator[Data]:
    return (in_host_vocabulary(molecule.clone()) for molecule in MoleculeNet(root, name))


@contextlib.contextmanager
def _generation_seed() -> Iterator[None]:
    """The caller's random state is as before afterwards, so a run does not depend on who built the data."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(GENERATION_SEED)
        np.random.seed(GENERATION_SEED)
        torch.default_generator.manual_seed(GENERATION_SEED)
        yield
    random.setstate(python_state)
    np.random.set_state(numpy_state)


def generate(generator: Any, folder: DatasetFolder) -> None:
    """``generator`` is GOOD's dataset class. It looks for raw data under the dataset root, as in GOOD."""
    with staging(folder.root, folder.facts.name) as scratch, contextlib.ExitStack() as stack:
        if folder.is_complete():
            return
        print(f"Generating {folder.facts.name} ({folder.domain}) with seed {GENERATION_SEED}, once.", file=sys.stderr)
        members: dict[str, Any] = {"processed_dir": str(scratch / "processed")}
        module = vars(sys.modules[generator.__module__])
        # One bar for the whole job replaces GOOD's many.
        stack.enter_context(patch.dict(module, tqdm=lambda items: items, MoleculeNet=_molecules))
        if hasattr(generator, "gen_data"):
            bar = stack.enter_context(tqdm(unit=" graphs", mininterval=1))

            def gen_data(self: Any, **shape: int) -> Data:
                bar.total = len(SHIFTS) * self.num_data
                bar.update()
                return generator.gen_data(self, **shape)

            members["gen_data"] = gen_data
        with _generation_seed(), contextlib.redirect_stdout(None):
            staged = type(generator.__name__, (generator,), members)
            staged(root=str(folder.root), domain=folder.domain, shift="covariate", generate=True)
        folder.adopt(scratch / "processed", "generated")
