import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from ruamel.yaml import YAML

from good_plugins.config.files import as_flags
from good_plugins.config.resolving import load_config
from good_plugins.data.catalog import DATASETS
from good_plugins.host.connection import host
from good_plugins.host.installation import host_version, locate
from good_plugins.methods import METHODS

REPOSITORY = Path(__file__).parents[1]
CLI = (sys.executable, "-m", "good_plugins.cli")
GOODTG = str(Path(sys.executable).with_name("goodtg"))
SHIPPED = ("ERM", "CIA", "CIA_LRA", "CIA_LRA_PL", "EERM_CIA", "IDG", "CIA_standardised")
SMALL = {"dim_hidden": 8, "max_epoch": 3, "train_bs": 8, "num_steps": 2}
# Tuning may switch parts of a method off, or start them late. The tests want them all at work.
_WHOLE_LRA = {"ood_param": 0.05, "hops": 4, "mask": "sigmoid", "weight_cutoff": 0.1, "penalty_start": 1}
_WHOLE_LRA |= {"align_on": "output", "inverse_distance": True}
WHOLE_METHOD = {"CIA_LRA": _WHOLE_LRA, "CIA_LRA_PL": _WHOLE_LRA | {"pseudo_start": 1, "pseudo_confidence": 0}}
WHOLE_METHOD["IDG"] = {"warmup": 0}
WHOLE_METHOD["GTrans"] = {"cycles": 1, "feature_steps": 1}
WHOLE_METHOD["iMoLD"] = {"codebook_size": 16}
needs_1_1_1 = pytest.mark.skipif(host_version() != "1.1.1", reason="needs GOOD 1.1.1; the host is 0.1.0")


def config_path(algorithm, dataset="GOODCBAS", backbone=None, shift="covariate"):
    facts = DATASETS[dataset]
    backbone = backbone or ("GCN" if facts.level == "node" else "GIN")
    path = f"configs/{backbone}/{dataset}/{facts.domains[0]}/{shift}/{algorithm}.yaml"
    # A method without configs of its own is chosen by the flag that ``small_settings`` gives.
    return path if locate(path).exists() else path.replace(f"{algorithm}.yaml", "ERM.yaml")


def small_settings(algorithm, **flags):
    return SMALL | ({} if algorithm in SHIPPED else {"ood_alg": algorithm}) | WHOLE_METHOD.get(algorithm, {}) | flags


def small_run(algorithm, dataset="GOODCBAS", backbone=None, shift="covariate", **flags):
    return load_config(config_path(algorithm, dataset, backbone, shift), **small_settings(algorithm, **flags))


def dataset_for(algorithm):
    return "GOODWebKB" if "node" in METHODS[algorithm].levels else "GOODHIV"


def arguments(path, **flags):
    return [
        "--config_path",
        str(path),
        *(word for name, words in as_flags(flags).items() for word in (f"--{name}", *words)),
    ]


def shell(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, timeout=200, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


def goodtg_here(argv, monkeypatch):
    """goodtg's main function in this process, which saves its start-up. Returns the exit code."""
    monkeypatch.setattr(sys, "argv", ["goodtg", *argv])
    try:
        __import__(host().entry_module, fromlist=["main"]).main()
    except SystemExit as stop:
        return stop.code
    return 0


def write_yaml(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    YAML().dump(content, path)
    return path


def stock_config(path, dataset, model, algorithm="ERM", ood_param=-1.0, extra_param=None):
    """A config for GOOD's own loop and models; release 0.1.0 ships none."""
    unset = dict.fromkeys(("exp_round", "ckpt_root", "ckpt_dir", "save_tag"))
    general = {"task": "train", "random_seed": 123, "log_file": "default", "gpu_idx": 0, "pytest": False}
    schedule = {
        "max_epoch": 2,
        "lr": 0.01,
        "weight_decay": 0.0,
        "mile_stones": [150],
        "stage_stones": [],
        "save_gap": 1,
    }
    state = {"tr_ctn": False, "ctn_epoch": 0, "epoch": 0, "alpha": 0.2}
    data = {"dataset_name": dataset, "domain": DATASETS[dataset].domains[0], "shift_type": "covariate"}
    sections = {
        "train": schedule | state | {"train_bs": 8, "val_bs": 8, "test_bs": 8, "num_steps": 2},
        "model": {"model_name": model, "model_layer": 3, "global_pool": "mean", "dropout_rate": 0.5}
        | {"dim_hidden": 8, "dim_ffn": 8},
        "dataset": data | {"dataset_root": None, "generate": False, "dataloader_name": "BaseDataLoader"},
        "ood": {"ood_alg": algorithm, "ood_param": ood_param, "extra_param": extra_param},
    }
    return write_yaml(
        path, unset | general | {"pipeline": "Pipeline", "clean_save": False, "num_workers": 0} | sections
    )


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def snapshot(module):
    return {key: value.clone() for key, value in module.state_dict().items()}


def awkward_edges(nodes, edges):
    """Directed, with repeated edges, self-loops and isolated nodes."""
    index = torch.randint(nodes - 3, (2, edges))
    index = index[:, index[0] != index[1]]
    return torch.cat([index, index[:, :5], torch.tensor([[0, 1], [0, 1]])], 1)


def assert_same_value_and_gradient(ours, reference, inputs, **tolerance):
    torch.testing.assert_close(ours, reference, **tolerance)
    probe = torch.randn_like(ours)
    gradients = (torch.autograd.grad(value, inputs, probe, retain_graph=True) for value in (ours, reference))
    torch.testing.assert_close(*gradients, **tolerance)
