"""Seconds per epoch, start-up time and peak memory through goodtg: the plugin beside stock GOOD.

    python benchmarks/run.py --data DATA --work SCRATCH [--inputs CBAS Motif] [--cases "GCN ERM"]

Measurements are kept in SCRATCH, so a stopped benchmark goes on where it was. Run nothing else meanwhile.
SCRATCH/timings.csv is written again as each row finishes.
"""

import argparse
import csv
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from inputs import INPUTS, OPTIONAL, SHIFT, Input
from measured import peaks_in
from ruamel.yaml import YAML
from tabulate import tabulate

from good_plugins.config.files import as_flags
from good_plugins.config.resolving import load_config
from good_plugins.data.catalog import DATASETS
from good_plugins.host.installation import host_version
from tools.config_table import BACKBONES, entries

REFERENCE = "stock ERM"
# GOOD's model, weight and extra values. EERM has EERM_CIA's K, T, s and editor learning rate.
STOCK = {
    "ERM": ("{}", -1.0, None),
    "EERM": ("EERMGCN", 1.0, [7, 1, 5, 0.001]),
    "GSAT": ("GSAT{}", 1.0, [True, 20, 0.5]),
    "Coral": ("Coral_{}", 0.01, None),
    "DANN": ("DANN_{}", 0.01, None),
    "Mixup": ("Mixup_{}", 1.0, None),
}
IN_BOTH = ("Coral", "DANN", "Mixup")
# On these inputs the baselines are timed too.
BASELINES = {
    "Cora size": [f"{kind} {name}" for name in IN_BOTH for kind in ("stock", "GCN")],
    "HIV": [f"{kind} {name}" for name in IN_BOTH for kind in ("stock", "vGIN")],
}
HEADERS = ["Input", "Run", "s/epoch", "× stock ERM", "Start-up (s)", "Peak RAM (GB)", "Peak GPU memory (GB)"]


def cases(name: str, source: Input) -> list[str]:
    if name == "Arxiv / 10":
        return ["GCN CIA_LRA", "GCN EERM_CIA"]
    if name == "Arxiv x 10":
        return ["GCN CIA_LRA"]
    ours = dict.fromkeys(f"{e.backbone} {e.algorithm}" for e in entries() if e.facts.name == source.dataset)
    peers = ["PyG-GAT ERM"] if DATASETS[source.dataset].level == "node" else ["stock GSAT"]
    peers += ["stock EERM"] * (name in ("CBAS", "WebKB", "Cora-ML"))
    lacking = () if host_version() == "1.1.1" else ("stock EERM", "stock GSAT")
    return [case for case in (REFERENCE, *ours, *peers, *BASELINES.get(name, ())) if case not in lacking]


def untimed_epochs(case: str, source: Input) -> int:
    # Pseudo-labels need an epoch before them.
    return int(source.warm_up or case.endswith("PL"))


def command(case: str, name: str, work: Path) -> list[str]:
    source, (kind, algorithm) = INPUTS[name], case.split()
    backbone = {"GOODHIV": "vGIN"}.get(source.dataset, BACKBONES[DATASETS[source.dataset].level][0])
    backbone = backbone if kind == "stock" else kind.removeprefix("PyG-")
    path = f"configs/{backbone}/{source.dataset}/{source.domain}/{SHIFT}/ERM.yaml"
    # The run is stopped in a further epoch, so that the last timed one prepares its successor's batches as all do.
    epochs = source.epochs + untimed_epochs(case, source) + 1
    flags = {"dataset_root": str(work / "inputs" / name.replace("/", "over")), "max_epoch": epochs}
    if kind == "stock":
        config, (model, weight, extra) = load_config(path, **flags).as_dict(), STOCK[algorithm]
        config |= {"pipeline": "Pipeline", "ood": {"ood_alg": algorithm, "ood_param": weight, "extra_param": extra}}
        config["model"]["model_name"], config["dataset"]["dataloader_name"] = model.format(backbone), "BaseDataLoader"
        config["train"] |= {"val_bs": 256, "test_bs": 256}
        YAML().dump(config, work / "stock.yaml")
        return [str(Path(__file__).with_name("measured.py")), "--config_path", str(work / "stock.yaml")]
    # Chosen by a flag, a method has its defaults, whatever its config was tuned to.
    flags |= {"ood_alg": algorithm} | ({"penalty_start": 0} if algorithm.startswith("CIA") else {})
    if algorithm.startswith("CIA_LRA"):
        flags |= {"hops": 10 if name == "Social" else 6, "mask": "sigmoid", "mask_lr": 0.001, "ood_param": 0.05}
        flags |= {"pseudo_start": 1} if "PL" in algorithm else {}
    program = Path(__file__).with_name("pyg_gat.py" if kind == "PyG-GAT" else "measured.py")
    words = [word for flag, values in as_flags(flags).items() for word in (f"--{flag}", *values)]
    return [str(program), "--config_path", path, *words]


def measure(case: str, name: str, work: Path) -> dict[str, float]:
    """Times the epoch lines as they arrive, so an epoch includes its evaluation and its checkpoints.

    GOOD prints the line as an epoch begins, the plugin as it ends.
    """
    epochs, untimed, stock = INPUTS[name].epochs, untimed_epochs(case, INPUTS[name]), case.startswith("stock")
    arguments = command(case, name, work)
    shutil.rmtree(work / "storage", ignore_errors=True)
    environment = os.environ | {"GOOD_STORAGE_DIR": str(work / "storage"), "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    start, bounds, lines = time.perf_counter(), [], []
    process = subprocess.Popen([sys.executable, *arguments], env=environment, **pipes)
    for line in process.stdout:
        lines.append(line)
        if re.search(r"Epoch \d+:", line):
            if not bounds and not stock:
                bounds.append(time.perf_counter() - float(line.split()[-2]))
            bounds.append(time.perf_counter())
            if len(bounds) == epochs + untimed + 1:
                process.terminate()
    process.wait()
    if len(bounds) <= epochs + untimed:
        raise SystemExit("This run failed:\n" + "".join(lines[-15:]))
    peaks = peaks_in("".join(lines))
    return {"epoch": (bounds[epochs + untimed] - bounds[untimed]) / epochs, "start": bounds[0] - start} | peaks


def rows(measured: dict[str, dict[str, dict[str, float]]]) -> list[list[str]]:
    table = []
    for name in filter(measured.get, INPUTS):
        reference = measured[name].get(REFERENCE)
        for case in filter(measured[name].get, cases(name, INPUTS[name])):
            each = measured[name][case]
            ratio = f"{each['epoch'] / reference['epoch']:.2f}" if reference else ""
            rest = ("" if each[key] is None else f"{each[key]:.1f}" for key in ("start", "memory", "device_memory"))
            table.append([name, case, f"{each['epoch']:.3g}", ratio, *rest])
    return table


def write_input(source: Input, data: Path, root: Path) -> None:
    """In a process of its own: a run would inherit this one's peak memory."""
    if source.folder(root).is_complete():
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(source.write, data, root).result()


def overheads() -> str:
    """The import hook's cost to any Python process, and the quick commands; the best of five each."""

    def timed(*arguments: str) -> tuple[float, str]:
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
        return time.perf_counter() - start, done.stderr

    traces = [timed("-X", "importtime", "-c", "pass")[1] for _ in range(5)]
    hook = min(int(re.search(r"(\d+) \| +good_plugins.plugin.autoload", trace)[1]) for trace in traces)
    commands = {word: min(timed("-m", "good_plugins.cli", word)[0] for _ in range(5)) for word in ("--help", "list")}
    return f"Import hook: {hook / 1000:.1f} ms. " + " ".join(f"`{word}`: {s:.2f} s." for word, s in commands.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(), help="a dataset root; see docs/performance.md")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument(
        "--inputs", nargs="+", choices=INPUTS, default=[name for name in INPUTS if name not in OPTIONAL]
    )
    parser.add_argument("--cases", nargs="+", help='only these rows: "GCN ERM", or "Motif: GIN IDG" for one input')
    parser.add_argument("--epochs", type=int, help="time this many after an untimed one, as a GPU's short epochs need")
    args = parser.parse_args()
    if args.epochs:
        INPUTS.update({name: replace(source, epochs=args.epochs, warm_up=True) for name, source in INPUTS.items()})
    work, kept = args.work.absolute(), args.work / "measurements.json"
    measured = json.loads(kept.read_text()) if kept.exists() else {}
    for name in args.inputs:
        source, done = INPUTS[name], measured.setdefault(name, {})
        wanted = [case for case in cases(name, source) if not args.cases or {case, f"{name}: {case}"} & {*args.cases}]
        write_input(source, args.data, work / "inputs" / name.replace("/", "over"))
        for case in (case for case in wanted if case not in done):
            done[case] = measure(case, name, work)
            kept.write_text(json.dumps(measured, indent=1))
            with (work / "timings.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerows([HEADERS, *rows(measured)])
            print(name, case, done[case], file=sys.stderr, flush=True)
    print(tabulate(rows(measured), HEADERS, "github", disable_numparse=True))
    if not args.cases:
        print(f"\n{overheads()}")


if __name__ == "__main__":
    main()
