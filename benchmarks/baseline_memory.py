"""The peak memory of each node-task baseline at Arxiv's size, through goodtg.

    python benchmarks/baseline_memory.py --work SCRATCH

The peak is that of a step or an evaluation, so a run has two epochs of three steps, and GTrans makes one cycle.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs import INPUTS, SHIFT
from measured import peaks_in
from run import write_input
from tabulate import tabulate

METHODS = ("Coral", "DANN", "Mixup", "IGA", "MatchDG", "GTrans", "CIT", "CaNet", "EERM")
BACKBONES = ("GCN", "GAT")
NAME = "Arxiv size"


def peak(method: str, backbone: str, root: Path) -> str:
    config = f"configs/{backbone}/{INPUTS[NAME].dataset}/{INPUTS[NAME].domain}/{SHIFT}/ERM.yaml"
    flags = f"--config_path {config} --ood_alg {method} --max_epoch 2 --num_steps 3".split()
    flags += ["--dataset_root", str(root), *["--cycles", "1"] * (method == "GTrans")]
    with tempfile.TemporaryDirectory(dir=root) as storage:
        command = [sys.executable, str(Path(__file__).with_name("measured.py")), *flags]
        printed = subprocess.check_output(command, env=os.environ | {"GOOD_STORAGE_DIR": storage}, text=True)
    gigabytes = peaks_in(printed)["memory"]
    print(method, backbone, gigabytes, file=sys.stderr, flush=True)
    return f"{gigabytes:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True)
    root = parser.parse_args().work.absolute() / "inputs" / NAME
    write_input(INPUTS[NAME], root, root)
    table = [[backbone, *(peak(method, backbone, root) for method in METHODS)] for backbone in BACKBONES]
    print(tabulate(table, ["GB", *METHODS], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
