import re

import pytest

from good_plugins.cli import main
from good_plugins.config.files import read_config
from good_plugins.config.resolving import load_config
from good_plugins.host.installation import bundled_configs, host_root
from good_plugins.training.running import evaluate_again, train
from tests.helpers import needs_1_1_1, small_run
from tools.config_table import NOT_IN_GOOD, entries, files

COMBINATIONS = sorted({(entry.algorithm, entry.facts.name, entry.backbone) for entry in entries()})


def test_the_files_are_in_step_with_the_table():
    root = bundled_configs()
    on_disk = {path.relative_to(root).as_posix(): path.read_text() for path in root.rglob("*.yaml")}
    assert on_disk == files(), "run `make configs`"


def test_every_config_resolves_to_what_its_path_says_and_reads_no_held_out_label():
    for entry in entries():
        run = load_config(f"configs/{entry.name}.yaml")
        parts = (run.model.model_name, run.dataset.dataset_name, run.dataset.domain, run.dataset.shift_type)
        assert "/".join([*parts, run.algorithm + entry.suffix]) == entry.name
        assert "labels" not in run.held_out_uses
        assert entry.tuned.items() <= (run.settings() | run.options.model_dump()).items()
        assert read_config(bundled_configs() / "sweeps" / entry.algorithm / entry.split / "base.yaml")["exp_round"]


@pytest.mark.parametrize(("algorithm", "dataset", "backbone"), COMBINATIONS)
def test_every_combination_trains_saves_and_tests(algorithm, dataset, backbone, storage):
    extra = {"csbm_nodes": 200} if dataset == "CSBMOOD" else {}
    extra |= {"environments": 2} if algorithm == "EERM_CIA" else {}
    run = small_run(algorithm, dataset, backbone, max_epoch=2, **extra)
    assert train(run).selected == evaluate_again(run)


@needs_1_1_1
def test_training_settings_are_those_of_goods_final_configs():
    final = host_root() / "configs" / "final_configs"
    if not final.exists():
        pytest.skip("needs a checkout of GOOD")
    for entry in entries():
        path = final / entry.split / "ERM.yaml"
        assert path.exists() != entry.split.startswith(NOT_IN_GOOD)
        if path.exists() and entry.name.endswith("/ERM") and entry.backbone != "GAT":
            theirs, ours = read_config(path), load_config(f"configs/{entry.name}.yaml").settings()
            theirs = theirs["train"] | theirs["model"]
            for key in (ours.keys() & theirs.keys()) - {"model_name"}:
                assert ours[key] == theirs[key], (entry.name, key)


def test_a_method_has_goods_training_settings_and_says_where_it_departs_from_its_paper():
    for entry in entries():
        if entry.algorithm in ("CIA", "CIA_LRA", "IDG") and not entry.suffix:
            folder = bundled_configs() / entry.backbone / entry.split
            names = (entry.algorithm, "CIA" if entry.algorithm == "CIA" else f"{entry.algorithm}_paper", "ERM")
            run, paper, erm = (load_config(folder / f"{name}.yaml") for name in names)
            assert (run.train, run.model) == (paper.train, paper.model) == (erm.train, erm.model)
            ours, theirs = run.options.model_dump(), paper.options.model_dump()
            assert theirs.get("align_on", "output") == "output"
            assert not any(theirs.get(name) for name in ("weight_smoothing", "warmup", "keep_nodes", "selection_noise"))
            assert theirs.get("mask") not in ("off", "scaled")
            said = re.findall(r"departs from the paper in: (.*)\.", (folder / f"{entry.algorithm}.yaml").read_text())
            differing = {name for name in ours if ours[name] != theirs[name]} - {"ood_param", "hops"}
            assert {name for line in said for name in line.split(", ")} == differing


def test_list_filters_by_whole_names(capsys):
    main(["list", "gat", "cora", "word", "concept", "cia-lra"])
    assert capsys.readouterr().out == "configs/GAT/GOODCora/word/concept/CIA_LRA.yaml\n"
    with pytest.raises(SystemExit):
        main(["list", "motiv"])
