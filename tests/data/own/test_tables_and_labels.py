import bz2
import gzip

import pandas as pd
import pytest
import torch

from good_plugins.data.own.labels import read_targets
from good_plugins.data.own.tables import Table, read_table
from good_plugins.errors import InputError

CLEAN = 'smiles,name,value\nCCO,"éthanol; dry",0.5\nCC,007,-2\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN.replace(",", ";").replace("0.5", "0,5").encode()),
        ("a.tsv", CLEAN.replace(",", "\t").encode("utf-16")),
        ("a.csv", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", CLEAN.replace("\n", "\r").encode()),
        ("a.csv", ("\n" + CLEAN.replace("\n", "\n\n,,\n")).encode()),
        ("a.csv", CLEAN.replace(",", ", ").replace("smiles", "SMILES ").rstrip().encode()),
        ("a.csv", CLEAN.replace("\n", ",\n").encode()),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.csv.bz2", bz2.compress(CLEAN.encode())),
    ],
)
def test_a_table_as_people_save_it_is_the_same_table(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    table = read_table(tmp_path / name)
    assert table.cells[table.column("smiles")].tolist() == ["CCO", "CC"]
    assert (table.cells["name"].tolist(), table.numbers("value").tolist()) == (["éthanol; dry", "007"], [0.5, -2])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        ("a.csv", (CLEAN + "C,a,1,2\n").encode(), "line 4"),
        ("a.csv", ("My molecules\n" + CLEAN).encode(), "header in the first line"),
        ("a.csv", b"smiles\n", "has no rows"),
        ("a.csv", b"", "not a table"),
        ("a.csv", CLEAN.replace("smiles", "smile").encode(), "Did you mean 'smile'"),
        ("a.csv", CLEAN.replace("name", "smiles").encode(), "2 columns named"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name).column("smiles")


def targets(*columns, task=None):
    frame = pd.DataFrame({f"c{place}": column.split(",") for place, column in enumerate(columns)})
    return read_targets(Table.of("t", frame), list(frame), task)


@pytest.mark.parametrize(
    ("column", "classes"),
    [
        ("1,0,,1", ["0", "1"]),
        ("1.0,0,NA,1", ["0", "1.0"]),
        ("True,False,nan,TRUE", ["False", "True"]),
        ("active,inactive,N/A,Active", ["inactive", "active"]),
        ("1,-1,,1", ["-1", "1"]),
        ("dog,cat,,dog", ["cat", "dog"]),
    ],
)
def test_two_classes_however_they_are_spelled(column, classes):
    found = targets(column)
    assert (found.kind, found.classes, found.y.nan_to_num(-1).view(-1).tolist()) == ("binary", classes, [1, 0, -1, 1])


def test_the_other_kinds_of_target():
    classes, tasks, amounts = targets("10,2,,7"), targets("1,,0", "no,yes,"), targets("0.5,,1e3", "1,0,1")
    assert (classes.kind, classes.classes, classes.y.tolist()) == ("multi-class", ["2", "7", "10"], [2, 0, -1, 1])
    assert (tasks.kind, tasks.y.nan_to_num(-1).tolist()) == ("multi-task", [[1, 0], [-1, 1], [0, -1]])
    assert (amounts.kind, amounts.y.nan_to_num(-1).tolist()) == ("regression", [[0.5, 1], [-1, 0], [1000, 1]])
    assert torch.equal(targets("3,1,2", task="regression").y, torch.tensor([[3.0], [1], [2]]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["0.5,1.5,>10,2"], "row 2: c0 is '>10', which is not a number"),
        (["0.5,(1.5),2.5-"], r"c0 is '\(1.5\)'"),
        ([",".join(f"{n} nM" for n in range(20))], "c0 is '0 nM'"),
        (["0,1,1,unsure"], "c0 is 'unsure'"),
        ([",".join(str(3 * n) for n in range(20))], "--task classification or --task regression"),
        (["a,a"], "only one class"),
        (["0,1,0", "0,1,2"], "c1 is '2'"),
        ([",NA"], "has no label"),
    ],
)
def test_doubtful_labels_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        targets(*columns)
