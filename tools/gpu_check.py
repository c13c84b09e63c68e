"""Whether good-plugins is right and fast on this machine's GPU. It needs no data and no network.

The checks run side by side, and the timings one by one after them. Each result is added to OUT/report.txt as it comes.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import torch

from good_plugins.runs.record import RECORD_FILE, read_record

REPOSITORY = Path(__file__).parents[1]
CONFIG = "configs/GCN/CSBMOOD/feature/covariate/CIA_LRA_paper.yaml"
SMALL = ["--set", "csbm_nodes=300", "dim_hidden=16", "max_epoch=3", "num_steps=2"]
NODE_ROWS = ["GCN ERM", "GCN CIA", "GCN CIA_LRA"]
# Stock GOOD's ERM comes before each input's rows.
TIMED = {"Cora-like": NODE_ROWS, "Motif-like": ["GIN IDG"], "HIV-like": ["vGIN IDG"], "Arxiv size": NODE_ROWS}


def checks(miniature: bool) -> dict[str, list[str]]:
    def tests(chosen: str, *paths: str) -> list[str]:
        return ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *paths]

    command, agreement = ["-m", "good_plugins.cli"], "tests/training/test_agreement.py"
    return {
        "CUDA tests": tests("one_copy", "tests/training/test_steps.py")
        if miniature
        else tests("(cuda or test_devices) and not test_agreement"),
        "Agreement with the CPU": tests("IDG" if miniature else "cuda", agreement),
        "Sweep": [*command, "sweep", CONFIG, "--grid", "hops=2,3", "--rounds", "1", "--workers", "1", *SMALL],
        "Audit": [*command, "audit", CONFIG, "--epochs", "2", *SMALL],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("storage/gpu-check"))
    parser.add_argument("--miniature", action="store_true", help="a small part of each, which also runs on a CPU")
    args, start, failed = parser.parse_args(), time.monotonic(), []
    if not (args.miniature or torch.cuda.is_available()):
        sys.exit("torch sees no GPU. `good-plugins doctor` shows what it has; --miniature runs on the CPU.")
    out, device = args.out.absolute(), torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    # An earlier check's runs and timings would be resumed, not repeated.
    shutil.rmtree(work := out / "gpu-check-work", ignore_errors=True)
    work.mkdir(parents=True)
    (out / "report.txt").write_text("")

    def report(text: str) -> None:
        print(text, flush=True)
        with (out / "report.txt").open("a", encoding="utf-8") as file:
            print(text, file=file)

    def run(arguments: list[str]) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {"GOOD_STORAGE_DIR": str(work / "sweep")}
        return subprocess.run(
            [sys.executable, *arguments], cwd=REPOSITORY, env=environment, capture_output=True, text=True
        )

    def conclude(name: str, passed: bool, details: str) -> None:
        report(f"{'PASS' if passed else 'FAIL'} after {time.monotonic() - start:.0f} s: {name}\n{details.strip()}\n")
        failed.extend([] if passed else [name])

    report(f"{device}, torch {torch.__version__}, {os.cpu_count()} cores\n")
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        names = {pool.submit(run, arguments): name for name, arguments in checks(args.miniature).items()}
        for future in as_completed(names):
            code, output, errors = (done := future.result()).returncode, done.stdout, done.stderr
            conclude(names[future], not code, output + errors if code else output.strip().splitlines()[-1])
    devices = {read_record(path.parent).device for path in (work / "sweep").rglob(RECORD_FILE)}
    conclude("The sweep's device", devices == {device}, ", ".join(devices))
    for name, rows in ({"Miniature": ["GCN CIA_LRA"]} if args.miniature else TIMED).items():
        places = ["--work", str(work / "timings"), "--inputs", name, "--cases", "stock ERM", *rows]
        done = run(["benchmarks/run.py", "--epochs", "1" if args.miniature else "3", *places])
        conclude(f"Timings up to {name}", not done.returncode, done.stderr if done.returncode else done.stdout)
    report(f"Failed: {', '.join(failed)}." if failed else f"All passed. This report is {out / 'report.txt'}.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
