"""Creates .venv with the plugin, GOOD and the test tools. The Makefile runs it with the user's own Python."""

import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

FOLDER = Path(".venv").absolute()
PYTHON = str(FOLDER / "bin" / "python")
TORCH = next(word for word in Path("setup.cfg").read_text().split() if word.startswith("torch>"))
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def succeeds(*arguments: str) -> bool:
    return subprocess.run([PYTHON, *arguments], capture_output=True, check=False).returncode == 0


def pip_install(*arguments: str) -> None:
    # graph-ood's pins are unmet on purpose, so pip's list of conflicts would only mislead.
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *arguments], check=True)


def reuse(name: str) -> bool:
    """Makes a package that the user's Python has visible in .venv, behind .venv's own packages."""
    try:
        site = distribution(name).locate_file("")
    except PackageNotFoundError:
        return False
    if not Path(str(site)).is_relative_to(FOLDER):
        own = next(FOLDER.glob("lib/python*/site-packages"))
        (own / f"reused_{name}.pth").write_text(f"import site; site.addsitedir({str(site)!r})\n")
    return True


def provide_torch() -> None:
    has_gpu = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi"], capture_output=True).returncode == 0
    suits_device = f"import torch; assert torch.version.cuda or not {bool(has_gpu)}"
    reuse("torch")
    if succeeds("-c", suits_device) and succeeds("-m", "pip", "install", "--dry-run", "--no-index", TORCH):
        return
    for link in FOLDER.glob("lib/python*/site-packages/reused_torch.pth"):
        link.unlink()
    print("Installing torch ...", flush=True)
    # PyPI's Linux wheel is a CUDA build of several GB.
    if has_gpu or sys.platform != "linux" or not succeeds("-m", "pip", "install", TORCH, "--index-url", CPU_INDEX):
        pip_install(TORCH)


def provide_host() -> None:
    """The user's own GOOD is kept; .venv then only needs its commands."""
    if not reuse("graph-ood"):
        pip_install("--no-deps", "graph-ood")
        return
    for command in distribution("graph-ood").entry_points.select(group="console_scripts"):
        script = FOLDER / "bin" / command.name
        script.write_text(f"#!{PYTHON}\nfrom {command.module} import {command.attr}\n{command.attr}()\n")
        script.chmod(0o755)


if __name__ == "__main__":
    if sys.version_info < (3, 14):
        sys.exit("good-plugins needs Python 3.14. Choose one with: make PYTHON=python3.14")
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    if not Path(PYTHON).exists():
        venv.create(FOLDER, with_pip=True, symlinks=True)
    elif not succeeds("-c", f"import sys; assert sys.version_info[:2] == {sys.version_info[:2]}"):
        sys.exit(f"{FOLDER} belongs to another version of Python. Move or delete it, and run make again.")
    provide_torch()
    print("Installing good-plugins, GOOD and their dependencies ...", flush=True)
    pip_install("--editable", ".[dev]")
    provide_host()
