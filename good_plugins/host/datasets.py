"""GOOD's datasets behind one ``load``: present, downloaded or generated on request, and never half there."""

import functools
import pickle
import zipfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import xxhash
from munch import Munch

from ..data import synthetic
from ..data.archives import DatasetFolder, download
from ..data.catalog import DATASETS, SPLITS, STORED, DatasetFacts, check_split
from ..errors import InputError
from .adapter import Host, host
from .compatibility import IN_FORCE, defaultdict_as_dict
from .generation import generate as run_generator
from .reader import Split, as_loaded, read_processed

Loaded = tuple[Any, Munch]


def provide(folder: DatasetFolder) -> None:
    if folder.is_complete():
        return
    if not folder.generated:
        return download(folder)
    generator = host().register.datasets[folder.facts.name]
    if not hasattr(generator, "process"):
        raise InputError(f"GOOD {host().version} cannot generate {folder.facts.name}. Leave out --generate.")
    run_generator(generator, folder)


def _stored_loader(facts: DatasetFacts, host_load: Callable[..., Loaded] | None) -> Callable[..., Loaded]:
    def load(dataset_root: str, domain: str, shift: str = "no_shift", generate: bool = False) -> Loaded:
        check_split(facts, domain, shift)
        folder = DatasetFolder(Path(dataset_root), facts, domain, bool(generate))
        provide(folder)
        for name in facts.files(shift).values():
            if not zipfile.is_zipfile(folder.path / name):
                raise InputError(f"{folder.path / name} is truncated or damaged. Move its folder away to get it anew.")
        try:
            with defaultdict_as_dict():
                if host_load is None:
                    return read_processed(folder, shift)
                return host_load(str(folder.host_root), domain, shift)
        except pickle.UnpicklingError as error:
            raise InputError(f"A file in {folder.path} holds objects that torch's safe loader refuses.") from error

    return load


def _synthetic_loader(facts: DatasetFacts) -> Callable[..., Loaded]:
    def load(dataset_root: str, domain: str, shift: str, generate: bool = False, options: Any = None) -> Loaded:
        check_split(facts, domain, shift)
        is_toy = facts.name == "CIAToy"
        graph = synthetic.toy(shift) if is_toy else synthetic.csbm(shift, options or synthetic.CSBMOptions())
        return as_loaded(facts, {"graph": Split(facts, graph)})

    return load


def register_datasets(good: Host) -> None:
    for name, facts in DATASETS.items():
        if name not in good.register.datasets:
            good.register.dataset_register(type(name, (), {"load": None}))
        dataset = good.register.datasets[name]
        dataset.load = staticmethod(_stored_loader(facts, dataset.load) if name in STORED else _synthetic_loader(facts))
    IN_FORCE["datasets"] = "downloads come from GOOD's Hugging Face mirror; generation uses seed 123"


def load_dataset(config: Munch) -> Any:
    """As GOOD's function, which has no way to pass a dataset its options."""
    settings = config.dataset
    options = {"options": config.plugin.dataset} if settings.dataset_name == "CSBMOOD" else {}
    host().set_seed(config)
    dataset, meta = (
        host()
        .register.datasets[settings.dataset_name]
        .load(settings.dataset_root, settings.domain, settings.shift_type, settings.generate, **options)
    )
    import_module("GOOD.data.dataset_manager").read_meta_info(meta, config)
    described = dataset if isinstance(dataset, dict) else vars(dataset)
    config.metric.set_score_func(described["metric"])
    config.metric.set_loss_func(described["task"])
    return dataset


def passing_dataset_options(original: Callable[[str, Munch], Any]) -> Callable[[str, Munch], Any]:
    @functools.wraps(original)
    def wrapper(name: str, config: Munch) -> Any:
        return load_dataset(config) if "plugin" in config else original(name, config)

    return wrapper


def provenance(config: Munch, dataset: Any) -> dict[str, str]:
    """The data's origin and fingerprint: of its files, or of its tensors where it has no files that we know."""
    settings = config.dataset
    if facts := STORED.get(settings.dataset_name):
        folder = DatasetFolder(Path(settings.dataset_root), facts, settings.domain, settings.generate)
        return {"origin": folder.origin(), "fingerprint": folder.fingerprint(settings.shift_type)}
    digest = xxhash.xxh3_64()
    for split in filter(None, [dataset.get(name) for name in SPLITS]) if isinstance(dataset, dict) else [dataset]:
        for _, value in sorted(split._data, key=lambda field: field[0]):
            if isinstance(value, torch.Tensor):
                digest.update(value.contiguous().numpy().data)
    origin = "synthetic" if settings.dataset_name in DATASETS else "unknown"
    return {"origin": origin, "fingerprint": digest.hexdigest()}
