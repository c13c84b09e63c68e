import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from good_plugins.host import installation
from tests.helpers import REPOSITORY, arguments, config_path, needs_1_1_1, shell, small_settings


def python(code, **environment):
    return shell(sys.executable, "-c", code, env=os.environ | environment)


def test_a_process_that_never_imports_good_loads_only_the_hook():
    with_hook, without = (
        set(python("import sys; print(*sys.modules)", GOOD_PLUGINS=mode).stdout.split()) for mode in ("", "off")
    )
    assert with_hook == without
    assert {name for name in with_hook if name.startswith(("good_plugins", "torch", "numpy"))} == {
        "good_plugins",
        "good_plugins.plugin",
        "good_plugins.plugin.autoload",
        "good_plugins.plugin.watcher",
    }


def test_importing_good_registers_the_plugin_even_after_a_look_up():
    code = (
        "import importlib.util as u; u.find_spec('GOOD'); from GOOD import register as r; print(*r.ood_algs, *r.models)"
    )
    done = python(code)
    assert {"CIA", "CIA_LRA", "CIA_LRA_PL", "EERM_CIA", "IDG", "PluginGAT"} <= set(done.stdout.split())
    assert "torch.jit" not in done.stderr


def test_the_switch_leaves_good_alone():
    code = "import sys\ntry: import GOOD\nexcept ImportError: pass\nprint('good_plugins.errors' in sys.modules)"
    assert python(code, GOOD_PLUGINS="off").stdout.split()[-1] == "False"


def test_storage_is_chosen_then_in_a_checkout_then_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GOOD_STORAGE_DIR", raising=False)
    for name, expected in (("site-packages", tmp_path), ("checkout", tmp_path / "checkout")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "setup.py").touch()
        monkeypatch.setattr(installation, "host_root", lambda name=name: tmp_path / name)
        assert installation.storage_dir() == expected / "storage"
    monkeypatch.setenv("GOOD_STORAGE_DIR", "elsewhere")
    assert installation.storage_dir() == tmp_path / "elsewhere"


def test_a_wheel_works_outside_the_checkout_and_says_how_to_get_good(tmp_path, storage):
    source = shutil.copytree(REPOSITORY, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "storage", "tests"))
    venv.create(tmp_path / "fresh", symlinks=True)
    fresh = tmp_path / "fresh" / "bin" / "python"
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "fresh"}))
    install = ["install", "--no-deps", "--no-build-isolation", "--no-index", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *map(str, install)], check=True, capture_output=True)
    shutil.rmtree(source)

    missing = shell(fresh, "-I", "-m", "good_plugins.cli", "doctor")
    assert missing.returncode == 1
    assert installation.INSTALL_LINE in missing.stderr
    assert installation.INSTALL_LINE in (REPOSITORY / "README.md").read_text()

    # GOOD and the dependencies arrive afterwards, as plain path entries.
    paths = [str(installation.host_root()), *(path for path in sys.path if path and Path(path) != REPOSITORY)]
    (site / "later.pth").write_text("\n".join(paths))
    entry = "main" if installation.host_version() == "1.1.1" else "pipeline"
    code = f"from GOOD.kernel.{entry} import main; main(); import good_plugins; print(good_plugins.__file__)"
    done = shell(fresh, "-c", code, *arguments(config_path("CIA"), **small_settings("CIA")))
    assert "ChartInfo" in done.stdout, done.stderr
    assert str(site) in done.stdout


@needs_1_1_1
def test_goods_main_module_reaches_the_plugins_pipeline(storage):
    done = shell(sys.executable, "-m", "GOOD.kernel.main", *arguments(config_path("CIA"), **small_settings("CIA")))
    assert done.returncode == 0, done.stderr
    (record,) = storage.rglob("result.json")
    assert record.with_name("default.log").read_text().splitlines()[-1].startswith("INFO: ChartInfo")


@needs_1_1_1
def test_the_patches_apply_and_train_each_method_without_the_import_hook(tmp_path, storage):
    patched = tmp_path / "patched"
    shutil.copytree(
        Path(find_spec("GOOD").origin).parent, patched / "GOOD", ignore=shutil.ignore_patterns("__pycache__")
    )
    for command in ("init", "add .", "commit -m host", "am"):
        patches = sorted((REPOSITORY / "patches").glob("*.patch")) if command == "am" else []
        done = shell(
            "git", "-c", "user.name=test", "-c", "user.email=test@example.org", *command.split(), *patches, cwd=patched
        )
        assert done.returncode == 0, done.stderr
    configs = sorted(path.relative_to(patched / "configs") for path in (patched / "configs").rglob("[A-Z]*.yaml"))
    assert {path.stem for path in configs} == {"CIA", "CIA_LRA", "CIA_LRA_PL", "EERM_CIA", "IDG"}
    if not (installation.host_root() / "configs").exists():
        pytest.skip("the patched configs include those of a GOOD checkout")
    shutil.copytree(installation.host_root() / "configs", patched / "configs", dirs_exist_ok=True)
    one_each = {path.stem: path for path in configs if "size" not in path.parts}
    runs = [arguments(path, **small_settings(name)) for name, path in one_each.items()]
    code = f"import sys; from GOOD.kernel.main import goodtg\nfor sys.argv[1:] in {runs!r}: goodtg()"
    done = python(code, PYTHONPATH=str(patched), GOOD_PLUGINS="entry-point")
    assert done.stdout.count("ChartInfo") == 5, done.stderr
    assert len(list(storage.rglob("result.json"))) == 5
