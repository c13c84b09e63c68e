"""Runs that released versions wrote. Every later version must open them; never write them anew."""

import shutil
from pathlib import Path

import pytest

from good_plugins.experiments.explain import explain
from good_plugins.experiments.report import build_rows
from good_plugins.experiments.results import collect
from good_plugins.host.config import as_flags
from good_plugins.host.record import read_record
from good_plugins.host.resuming import stored_config
from good_plugins.host.running import evaluate_again, train

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(STORED.glob("format*/runs/*")), ids=lambda path: f"{path.parts[-3]}-{path.name}")
def stored(request, storage):
    shutil.copytree(request.param.parents[1] / "datasets", "datasets")
    return shutil.copytree(request.param, Path("run"))


def config(folder, **flags):
    return stored_config(read_record(folder), as_flags({"ckpt_dir": folder, "dataset_root": "datasets"} | flags))


def test_report_and_explain_open_it(stored):
    (row,) = build_rows(collect([stored]), published=False)
    assert row.mean == 100 * read_record(stored).selected["val"]["test"]
    assert all(path.exists() for path in explain(stored, count=1, dataset_root=Path("datasets")))


def test_its_weights_give_its_scores(stored):
    assert evaluate_again(config(stored)) == read_record(stored).selected


def test_it_resumes(stored):
    before = read_record(stored).epochs
    after = train(config(stored, tr_ctn=True, max_epoch=len(before) + 1)).epochs
    assert after[:-1] == before
