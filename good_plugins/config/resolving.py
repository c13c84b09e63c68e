"""From a YAML file and flags to a checked ``RunConfig``."""

import functools
import re
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args, get_origin

import torch
import xxhash
from pydantic import ValidationError

from ..data.catalog import DATASETS, check_split
from ..data.own.manifest import added_names
from ..errors import InputError, unknown
from ..host import algorithms
from ..host.connection import host
from ..host.datasets import register_added
from ..host.installation import datasets_dir, locate
from ..host.stock_algorithms import require_in_host
from ..methods import METHODS
from ..naming import fold, named
from ..nn.backbones import BACKBONES, check_level, options_of
from ..options import Options
from .files import Flags, Parted, as_flags, parse_yaml, read_config
from .modules import load_modules
from .run_config import SECTIONS, RunConfig
from .schema import (
    PIPELINE,
    CSBMDatasetSettings,
    DatasetSettings,
    GeneralSettings,
    ModelSettings,
    TrainSettings,
    registered_model,
)


def section_of(file: dict[str, Any], name: str) -> dict[str, Any]:
    section = file.get(name) or {}
    if not isinstance(section, dict):
        raise InputError(f"'{name}' must be a section of keys, not {reprlib.repr(section)}.")
    return dict(section)


def chosen(file: dict[str, Any], flags: Flags, section: str, key: str) -> Any:
    return " ".join(flags[key]) if key in flags else section_of(file, section).get(key)


def is_plugin_config(file: dict[str, Any], flags: Flags) -> bool:
    """This loads the config's modules, which GOOD's own loop needs too. GOOD's algorithms keep their names."""
    load_modules(file, flags)
    ours = {fold(name) for name in METHODS if name not in algorithms.OF_GOOD}
    return (
        PIPELINE in (file.get("pipeline"), *flags.get("pipeline", ()))
        or fold(chosen(file, flags, "ood", "ood_alg")) in ours
        or chosen(file, flags, "model", "model_name") in map(registered_model, BACKBONES)
    )


def _flag_value(schema: type[Options], name: str, words: list[str]) -> Any:
    annotation = schema.model_fields[name].annotation
    if {list, tuple} & {get_origin(kind) or kind for kind in (annotation, *get_args(annotation))}:
        return [parse_yaml(word) for word in words]
    if annotation is bool and not words:
        return True
    if isinstance(words, Parted) and len(words) > 1:
        return words.whole
    if len(words) != 1:
        raise InputError(f"--{name} takes one value, and got {len(words)}: {' '.join(words)}".rstrip(": "))
    return words[0]


def _is_entry(flag: str) -> bool:
    return bool(re.fullmatch(r"extra_param\.\d{1,3}", flag))


def _with_entries(entries: object, flags: Flags) -> list[Any]:
    """``extra_param.N`` replaces an entry of that list, or adds one at its end."""
    if not isinstance(entries := entries or [], list):
        raise InputError("extra_param must be a list.")
    entries = list(entries)
    for place, name in sorted((int(name.partition(".")[2]), name) for name in flags if _is_entry(name)):
        if place > len(entries):
            raise InputError(f"There is no {name}: extra_param is {entries}, and its entries count from 0.")
        entries[place : place + 1] = [parse_yaml(" ".join(flags[name]))]
    return entries


def checked[OptionsT: Options](schema: type[OptionsT], values: dict[str, Any], flags: Flags) -> OptionsT:
    given = {name: _flag_value(schema, name, words) for name, words in flags.items() if name in schema.model_fields}
    if "extra_param" in schema.model_fields and any(map(_is_entry, flags)):
        given["extra_param"] = _with_entries((values | given).get("extra_param"), flags)
    try:
        return schema.model_validate({key: values[key] for key in schema.model_fields if key in values} | given)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise InputError(first["msg"].removeprefix("Value error, ")) from error
        name = first["loc"][0]
        if first["type"] == "missing":
            raise InputError(f"The config does not set '{name}'.") from error
        if first["type"] == "literal_error":
            choices = map(str, get_args(schema.model_fields[str(name)].annotation))
            raise unknown(str(name), reprlib.repr(first["input"]).strip("'"), choices) from error
        reason = first["msg"].removeprefix("Value error, ").replace("Input", "it")
        if first["type"] == "string_pattern_mismatch":
            reason = "it should be a plain file name"
        raise InputError(f"Bad value {reprlib.repr(first['input'])} for '{name}': {reason}.") from error


def refuse_unknown_names(home: dict[str, str], values: dict[str, dict[str, Any]], flags: Flags) -> None:
    """``home`` gives the section of each key that applies."""
    owners = {key: (name, "backbone") for name, each in BACKBONES.items() for key in options_of(each).model_fields}
    for name, method in reversed(METHODS.items()):
        owners |= dict.fromkeys(method.options_type.model_fields, (name, "algorithm"))

    def refuse(kind: str, key: object, choices: Iterable[str]) -> InputError:
        if key in owners:
            return InputError("'{}' is an option of {}, not of the chosen {}.".format(key, *owners[str(key)]))
        return unknown(kind, key, choices)

    for section, given in values.items():
        for key in given:
            if key not in home:
                raise refuse("config key", key, [*home, *SECTIONS, "includes"])
            if home[key] != section:
                place = f"under '{home[key]}:'" if home[key] else "at the top level"
                raise InputError(f"The key '{key}' belongs {place}.")
    if "" in flags:
        raise InputError(f"'{flags[''][0] if flags[''] else '--'}' follows no flag.")
    accepted = [key for key in (*home, "config_path", "module") if key != "modules"]
    accepted += filter(_is_entry, flags if "extra_param" in home else ())
    for name in sorted(flags.keys() - set(accepted)):
        raise refuse("flag", name if name in owners else f"--{name}", [f"--{key}" for key in accepted])


def _method_values(file: dict[str, Any], algorithm: str) -> dict[str, Any]:
    values = section_of(file, "ood")
    # The file's options were meant for the file's algorithm.
    if fold(values.pop("ood_alg", algorithm)) != fold(algorithm):
        values = {}
    if values.get("extra_param") is None:
        values.pop("extra_param", None)
    return values


def chosen_dataset(file: dict[str, Any], flags: Flags) -> str:
    name, chosen_root = (chosen(file, flags, "dataset", key) for key in ("dataset_name", "dataset_root"))
    root = datasets_dir(None if chosen_root in (None, "null", "None") else str(chosen_root).replace("\0", ""))
    register_added(root)
    here, registered = added_names(root), host().register.datasets
    try:
        return named(
            "dataset", name, [each for each in registered if each in here or not hasattr(registered[each], "is_added")]
        )
    except InputError as error:
        raise InputError(f"{error} Datasets that you add are looked for in {root}.") from error


@functools.cache
def _file_digest(path: Path, *version: int) -> str:
    return xxhash.xxh3_64_hexdigest(path.read_bytes())


def initial_checkpoint(init_from: str) -> tuple[Path, str]:
    """The file that ``--init_from`` means, with its fingerprint."""
    path = Path(init_from).expanduser().resolve()
    path = path / "best.ckpt" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"--init_from: there is no {path}. Give the folder of a run.")
    return path, _file_digest(path, path.stat().st_mtime_ns, path.stat().st_size)


def _with_initial_weights(train: TrainSettings, flags: Flags) -> TrainSettings:
    """A run is known by the weights that it starts from, wherever they lie. A stored config no longer needs them."""
    if not train.init_from:
        return train.model_copy(update={"init_fingerprint": None}) if train.init_fingerprint else train
    if train.init_fingerprint and "init_from" not in flags:
        return train
    path, fingerprint = initial_checkpoint(train.init_from)
    return train.model_copy(update={"init_from": str(path), "init_fingerprint": fingerprint})


def _backbone(name: object) -> str:
    by_model = {fold(registered_model(backbone)): backbone for backbone in BACKBONES}
    return named("model_name", by_model.get(fold(name), name), BACKBONES)


def _model_values(file: dict[str, Any], backbone: str) -> dict[str, Any]:
    """Likewise without the options of a backbone that a flag has replaced."""
    values = section_of(file, "model")
    replaced = [
        each for name, each in BACKBONES.items() if fold(backbone) != fold(name) == fold(values.get("model_name"))
    ]
    return {key: values[key] for key in values if not any(key in options_of(each).model_fields for each in replaced)}


def _check_combination(config: RunConfig) -> None:
    name = config.dataset.dataset_name
    if facts := config.facts:
        check_split(facts, config.dataset.domain, config.dataset.shift_type)
        config.method.check_task(facts.level, facts.kind)
        check_level(config.model.model_name, name, facts.level)
    pipelines = {PIPELINE, *getattr(host().register, "pipelines", ())}
    if config.general.pipeline not in pipelines:
        raise unknown(f"pipeline of GOOD {host().version}", config.general.pipeline, sorted(pipelines))
    if config.train.validation_only and config.general.pipeline != PIPELINE:
        raise InputError(f"validation_only needs the pipeline {PIPELINE}.")
    if torch.cuda.is_available() and config.general.gpu_idx >= torch.cuda.device_count():
        raise InputError(f"gpu_idx is {config.general.gpu_idx}, and there are {torch.cuda.device_count()} GPUs.")


def require_names(file: dict[str, Any], flags: Flags) -> None:
    for section, key in (("ood", "ood_alg"), ("dataset", "dataset_name"), ("model", "model_name")):
        if chosen(file, flags, section, key) is None:
            raise InputError(f"The config does not set '{key}' under '{section}:'.")


def resolve(file: dict[str, Any], flags: Flags, needs_data: bool = True) -> RunConfig:
    """Without ``needs_data`` the dataset may be gone, as for a trained model that only predicts."""
    require_names(file, flags)
    register, modules = host().register, load_modules(file, flags)
    if fold(name := chosen(file, flags, "ood", "ood_alg")) not in map(fold, METHODS):
        require_in_host(name)
    algorithm = named("algorithm", name, [*METHODS, *register.ood_algs])
    dataset_name = chosen_dataset(file, flags) if needs_data else chosen(file, flags, "dataset", "dataset_name")
    backbone = _backbone(chosen(file, flags, "model", "model_name"))
    has_options = dataset_name in DATASETS and DATASETS[dataset_name].has_options
    dataset_schema = CSBMDatasetSettings if has_options else DatasetSettings
    method_schema = METHODS[algorithm].options_type if algorithm in METHODS else algorithms.options_of(algorithm)
    backbone_schema = options_of(BACKBONES[backbone])
    schemas: list[tuple[str, type[Options]]] = [("", GeneralSettings), ("dataset", dataset_schema)]
    schemas += [("model", ModelSettings), ("model", backbone_schema), ("train", TrainSettings), ("ood", method_schema)]
    values = {name: section_of(file, name) for name in SECTIONS}
    values |= {"ood": _method_values(file, algorithm), "model": _model_values(file, backbone)}
    values[""] = {key: value for key, value in file.items() if key not in SECTIONS} | {"modules": modules}
    home = {key: section for section, schema in schemas for key in schema.model_fields} | {"ood_alg": "ood"}
    refuse_unknown_names(home, values, flags)

    flags = flags | {"dataset_name": [dataset_name], "model_name": [backbone]}
    train = _with_initial_weights(checked(TrainSettings, values["train"], flags), flags)
    config = RunConfig(
        checked(GeneralSettings, values[""], flags),
        checked(dataset_schema, values["dataset"], flags),
        checked(ModelSettings, values["model"], flags),
        train,
        algorithm,
        checked(method_schema, method_schema.defaults_for(train.max_epoch) | values["ood"], flags),
        checked(backbone_schema, values["model"], flags),
    )
    _check_combination(config)
    return config


def load_config(path: str, **overrides: Any) -> RunConfig:
    """What ``goodtg --config_path path`` with these flags would run."""
    return resolve(read_config(locate(path)), as_flags(overrides))


def describe_flags(config: RunConfig) -> str:
    lines = []
    for group in (config.options, config.dataset, config.model, config.backbone_options, config.train, config.general):
        for name, field in type(group).model_fields.items():
            flag = "module" if name == "modules" else name
            lines.append(f"  --{flag} {getattr(group, name)}".ljust(38) + f" {field.description or ''}")
        lines += [""] * bool(type(group).model_fields)
    return f"Flags of {config.algorithm}, with the values in force:\n" + "\n".join(lines)
