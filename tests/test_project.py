import doctest
import sys
from importlib import import_module
from pathlib import Path

import pytest

from good_plugins.cli import main
from good_plugins.data.synthetic import CSBMOptions
from good_plugins.host.adapter import host
from good_plugins.methods import METHODS
from tests.helpers import REPOSITORY, shell


def test_imports_run_one_way():
    done = shell(Path(sys.executable).with_name("lint-imports"), "--no-cache", cwd=REPOSITORY)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("module", ["alignment", "hops", "selection"])
def test_docstring_examples(module):
    result = doctest.testmod(import_module(f"good_plugins.functional.{module}"))
    assert result.attempted > result.failed == 0


def test_the_documented_pyg_loop_runs_without_good():
    code = (REPOSITORY / "docs" / "python.md").read_text().split("```python")[1].split("```")[0]
    done = shell(sys.executable, "-c", code + "\nimport sys; print('GOOD' in sys.modules)")
    assert done.stdout.split()[-1:] == ["False"], done.stderr


def test_every_option_is_documented():
    text = "".join(path.read_text() for path in (REPOSITORY / "docs").glob("*.md"))
    groups = [CSBMOptions, *(method.options_type for method in METHODS.values())]
    assert [name for group in groups for name in group.model_fields if f"`{name}`" not in text] == []


def test_list_imports_nothing_heavy():
    code = "import sys; from good_plugins.cli import main; main(['list']); print({'torch', 'numpy'} & set(sys.modules))"
    assert shell(sys.executable, "-c", code).stdout.splitlines()[-1] == "set()"


def test_doctor(storage, capsys):
    main(["doctor"])
    output = capsys.readouterr().out
    assert all(str(fact) in output for fact in (host().version, storage, "Fixes in force", "propagate"))
