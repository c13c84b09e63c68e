"""The ``good-plugins`` command. Each subcommand imports what it needs when it runs, so help answers at once."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .data.catalog import GENERATION_SEED, SHIFTS, SPLITS, STORED
from .errors import InputError, PluginError, unknown
from .failures import short_failures
from .host.installation import datasets_dir, storage_dir
from .process import silence_torchscript_warning
from .studies.execution import Executor
from .version import __version__


def _assignments(words: list[str]) -> dict[str, str]:
    for word in words:
        if not all(word.partition("=")):
            raise InputError(f"Expected NAME=VALUE, not '{word}'.")
    return {word.partition("=")[0]: word.partition("=")[2] for word in words}


def _as_flags(words: list[str]) -> dict[str, list[str]]:
    from .config.files import flag_words

    return {name: flag_words(name, value) for name, value in _assignments(words).items()}


def _flags(args: argparse.Namespace) -> dict[str, list[str]]:
    flags = _as_flags(args.set)
    modules = [*flags.get("module", ()), *args.module]
    return flags | ({"module": modules} if modules else {})


def _rule(args: argparse.Namespace) -> str:
    return "id_val" if args.select == "id" else "val"


def _executor(args: argparse.Namespace) -> Executor:
    return Executor(args.workers, args.gpus, args.cluster, args.cluster_jobs, _assignments(args.cluster_set))


def _index(text: str) -> int:
    if not text.isdigit():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 0 on")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _list(args: argparse.Namespace) -> None:
    from .config.shipped import listing

    for line in listing(args.filters, args.tuned):
        print(line)


def _doctor(args: argparse.Namespace) -> None:
    from .plugin.doctor import diagnosis

    print(diagnosis())


def _data(args: argparse.Namespace) -> None:
    from . import data_commands
    from .data.archives import import_archive, remove_abandoned

    root = datasets_dir(args.dataset_root)
    remove_abandoned(root)
    for name in args.names:
        if args.action == "import":
            import_archive(Path(name), root, args.domain)
        elif name in STORED:
            data_commands.fetch(STORED[name], root, args.domain, args.generate)
        else:
            raise unknown("dataset", name, STORED)
    print(data_commands.listing(root))


def _add(args: argparse.Namespace) -> None:
    from .adding.command import add_dataset

    add_dataset(**{key: value for key, value in vars(args).items() if key not in ("run_command", "action", "names")})


def _predict(args: argparse.Namespace) -> None:
    from .spreadsheet import inert
    from .training.prediction import load_run

    if args.out.exists() and any(
        path and path.exists() and path.samefile(args.out) for path in (args.file, args.edges, args.features)
    ):
        raise InputError(f"--out would overwrite the input {args.out}.")
    run = load_run(args.run, modules=args.module, dataset_root=args.dataset_root, select=args.select)
    wishes = {
        key: getattr(args, key) for key in ("split", "edges", "features", "smiles_column", "embeddings", "kept_bonds")
    }
    table = run.predict(args.file, **wishes)
    safe = table.apply(lambda column: column if column.dtype.kind in "fi" else column.map(inert)).rename(columns=inert)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_bytes(safe.to_csv(index=False, sep="\t" if args.out.suffix == ".tsv" else ",").encode())
    unread = int((table["error"] != "").sum())
    print(
        f"Wrote {len(table)} rows to {args.out}." + f" {unread} could not be read; see the column error." * bool(unread)
    )


def _sweep(args: argparse.Namespace) -> None:
    from .studies.planning import plan
    from .studies.sweep import sweep

    grids = args.grid and [{name: text.split(",") for name, text in _assignments(each).items()} for each in args.grid]
    plans = {path: plan(path, grids, _flags(args), args.rounds) for path in args.configs}
    sweep(plans, _rule(args), args.out or storage_dir() / "sweeps", _executor(args))


def _compare(args: argparse.Namespace) -> None:
    from .reports.command import conclude_comparison
    from .studies.compare import Comparison
    from .studies.contestants import Rules
    from .studies.lineup import line_up

    search = (args.trials, args.protocol == "optimiser", args.trial_rounds, args.rounds)
    rules = Rules(*search, _flags(args), _as_flags(args.trial_set), _rule(args), args.seed, args.one_setting)
    out = args.out or storage_dir() / "comparisons"
    summary = args.summary or out / "summary.csv"
    if summary.resolve() == (out / "table.csv").resolve():
        raise InputError(f"{summary} is where the table goes. Give --summary another name.")
    contestants = line_up(args.splits, args.methods, args.preset, rules, fetch=not args.dry_run)
    comparison = Comparison(contestants, rules, summary)
    if args.dry_run:
        return print(comparison.count())
    winners, failures = comparison.run(_executor(args), out)
    if winners:
        conclude_comparison(winners, out, published=not args.no_published)
    print(f"Every run is summarised in {summary}.")
    if failures:
        raise PluginError("\n".join(map(str, failures)))


def _report(args: argparse.Namespace) -> None:
    from .reports.collecting import collect
    from .reports.command import report

    if args.out and args.out.exists() and any(path.exists() and path.samefile(args.out) for path in args.paths):
        raise InputError(f"--out would overwrite the input {args.out}.")
    if args.format == "summary" and (args.paper or args.figures):
        raise InputError("A summary has a line per run, and goes with neither --paper nor --figures.")
    results = collect(args.paths or [storage_dir()], args.rounds, with_trials=args.format == "summary")
    wishes = {"paper": args.paper, "published": not args.no_published, "figures": args.figures}
    report(results, _rule(args), args.format, args.out, **wishes)


def _audit(args: argparse.Namespace) -> None:
    from .studies.audit import audit

    verdict = audit(args.config, _flags(args), args.epochs)
    print(verdict.message)
    sys.exit(3 if verdict.leaks else 0)


def _explain(args: argparse.Namespace) -> None:
    from .explain.command import Wish, explain

    wish = Wish(args.split, args.count, args.nodes, args.graphs)
    for path in explain(args.runs, args.out, args.plots, wish, args.dataset_root, args.module):
        print(path)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="good-plugins", description="Train with goodtg; do the rest with this.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], None], text: str, under: Any = commands
    ) -> Callable[..., object]:
        subparser = under.add_parser(name, help=text, description=text, allow_abbrev=False)
        subparser.set_defaults(run_command=run)
        return subparser.add_argument

    def shared(add: Callable[..., object], *names: str) -> None:
        if "set" in names:
            add("--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="goodtg flags")
        if "module" in names:
            add("--module", nargs="+", action="extend", default=[], help="Python files or modules with your own code")
        if "select" in names:
            add("--select", choices=("ood", "id"), default="ood", help="the validation set (default: ood)")
        if "no_published" in names:
            add("--no_published", action="store_true", help="leave out the published rows")
        if "workers" in names:
            add("--workers", type=_positive, help="runs at once (default: one per GPU, or per core)")
            add("--gpus", nargs="+", type=_index, default=[], metavar="N", help="among the visible ones (default: all)")
            add("--cluster", choices=("slurm", "local"), help="submit through submitit")
            add("--cluster_jobs", type=_positive, default=8, help="jobs to divide the runs among (default: 8)")
            add("--cluster_set", nargs="+", default=[], metavar="NAME=VALUE", help="e.g. slurm_partition=gpu")
        if "dataset_root" in names:
            add("--dataset_root", type=Path, help="where the datasets lie")

    add = command("list", _list, "List the shipped configs and those in ./configs.")
    add("filters", nargs="*", metavar="WORD", help=f"a backbone, dataset, domain, algorithm or {', '.join(SHIFTS)}")
    add("--tuned", action="store_true", help="only configs whose options were tuned")

    command("doctor", _doctor, "Show the host, versions, device, storage and compatibility fixes.")

    data = commands.add_parser("data", help="List, fetch, import or add datasets.", allow_abbrev=False)
    data.set_defaults(run_command=_data, names=[])
    shared(data.add_argument, "dataset_root")
    actions = data.add_subparsers(dest="action", metavar="ACTION")

    def action(name: str, text: str, run: Callable[[argparse.Namespace], None] = _data) -> Callable[..., object]:
        add = command(name, run, text, actions)
        # It may also stand before the action.
        add("--dataset_root", type=Path, default=argparse.SUPPRESS, help="where the datasets lie")
        return add

    action("list", "List the datasets that are here.")
    add = action("fetch", "Download or generate GOOD's datasets ahead of time.")
    add("names", nargs="+", metavar="NAME")
    add("--generate", action="store_true", help="build with GOOD's generator instead of downloading")
    add("--domain", help="only this domain")
    add = action("import", "Unpack zip files of GOOD's datasets.")
    add("names", nargs="+", metavar="FILE")
    add("--domain", help="only this domain")

    add = action("add", "Store a dataset of your own, split it as GOOD would, and write its configs.", _add)
    add("name", metavar="NAME")
    add("--molecules", type=Path, metavar="FILE", help="a table with SMILES and labels")
    add("--nodes", type=Path, metavar="FILE", help="a table with an id and a label per node; needs --edges")
    add("--edges", type=Path, metavar="FILE", help="a table with the source and the target of each edge")
    add("--features", nargs="+", metavar="FILE", help=".npy, .npz, a table, or columns (default: all other columns)")
    add("--directed", action="store_true", help="keep the edges' directions")
    add("--drugood", type=Path, metavar="FILE", help="one of DrugOOD's JSON files")
    add("--graphs", type=Path, metavar="FILE", help="a PyG graph or a list of graphs, written by torch.save")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--label", **several, metavar="COLUMN", help="one or more")
    add("--domain", **several, metavar="NAME", help="scaffold, size, degree, word, or a column; one or more")
    add("--smiles_column", metavar="COLUMN", help="default: smiles, in any case")
    add("--task", choices=("classification", "regression"), help="default: told from the labels")
    add("--metric", help="one of GOOD's, such as Accuracy, ROC-AUC or RMSE")
    add("--split_column", metavar="COLUMN", help=f"your own split, with the values {', '.join(SPLITS)}")
    add("--env_column", metavar="COLUMN", help="your own training environments")
    add("--val_domains", **several, metavar="VALUE", help="the domain's values for OOD validation")
    add("--test_domains", **several, metavar="VALUE", help="the domain's values for the OOD test")
    add("--seed", type=_index, default=GENERATION_SEED, help=f"of the splits (default: {GENERATION_SEED})")

    add = command("predict", _predict, "Predict with a finished run: a row of output per row of input.")
    add("run", type=Path, metavar="RUN", help="the run folder")
    add("file", type=Path, nargs="?", metavar="FILE", help="a table of molecules or nodes, or PyG graphs in a .pt file")
    add("--out", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    add("--split", choices=SPLITS, help="in place of FILE, a split of the run's own data")
    add("--edges", type=Path, metavar="FILE", help="goes with a table of nodes")
    add("--features", type=Path, metavar="FILE", help="goes with a table of nodes")
    add("--smiles_column", metavar="COLUMN")
    add("--embeddings", action="store_true", help="add what the classifier reads")
    add("--kept_bonds", action="store_true", help="add the edges that IDG keeps")
    shared(add, "select", "dataset_root", "module")

    add = command("sweep", _sweep, "Run a grid over rounds, and write the config with the best validation score.")
    add("configs", nargs="+", metavar="CONFIG")
    add("--grid", nargs="*", action="append", metavar="NAME=A,B", help="replaces the paper's; repeat to join grids")
    add("--rounds", nargs="+", type=_positive, default=[1, 2, 3], help="default: 1 2 3")
    shared(add, "set", "module", "select")
    add("--out", type=Path, help="where winning configs go (default: <storage>/sweeps)")
    shared(add, "workers")

    add = command(
        "compare", _compare, "Give every method the same search, rerun the winners, and print a paper's table."
    )
    add(
        "splits",
        nargs="*",
        metavar="SPLIT",
        help="a folder of configs, such as GCN/GOODCBAS/color/concept, or a config",
    )
    add("--methods", **several, metavar="METHOD", help="NAME, or NAME:OPTION=A,B:OPTION=LOW..HIGH for another space")
    add("--preset", choices=("cia", "idg"), help="the CIA paper's Table 2, or the IDG paper's Table 1")
    add("--protocol", choices=("good", "optimiser"), default="good", help="good (the default) fixes the optimiser")
    add("--trials", type=_index, default=8, help="per method and split (default: 8); 0 runs the configs as they are")
    add("--trial_rounds", nargs="+", type=_positive, default=[1], metavar="N", help="of each trial (default: 1)")
    add("--trial_set", **several, metavar="NAME=VALUE", help="goodtg flags for the trials alone, e.g. dim_hidden=64")
    add("--rounds", nargs="+", type=_positive, default=[4, 5, 6], help="of each winner (default: 4 5 6)")
    add("--one_setting", action="store_true", help="choose each method's setting on the mean of all splits")
    add("--seed", type=_index, default=0, help="of the sequence of trials (default: 0)")
    add("--dry_run", action="store_true", help="only count the runs")
    add("--out", type=Path, help="where the table and the winning configs go (default: <storage>/comparisons)")
    add("--summary", type=Path, metavar="FILE", help="the CSV of runs to go on from (default: summary.csv in --out)")
    shared(add, "set", "module", "select", "workers", "no_published")

    add = command("report", _report, "Tabulate runs beside the published scores.")
    add("paths", nargs="*", type=Path, metavar="PATH", help="folders of runs or logs, and summaries (default: storage)")
    add("--paper", action="store_true", help="a row per method and a column per split")
    add("--format", choices=("table", "markdown", "latex", "csv", "html", "summary"), default="table")
    add("--out", type=Path, help="write to this file")
    add("--figures", type=Path, metavar="FOLDER", help="also write the figures there, as PNG, PDF and SVG")
    add("--rounds", nargs="+", type=_positive, help="only these rounds")
    shared(add, "select", "no_published")

    add = command("audit", _audit, "Test whether a method uses what is held out; exit code 3 if it does.")
    add("config", metavar="CONFIG")
    add("--epochs", type=_positive, default=4, help="enough to pass any warm-up (default: 4)")
    shared(add, "set", "module")

    add = command("explain", _explain, "Draw what finished runs learned.")
    add("runs", nargs="+", type=Path, metavar="RUN", help="a run folder, or several to draw together")
    add("--plots", nargs="+", choices=("edges", "perturbation", "spectrum"), help="default: all that apply")
    add("--split", choices=SPLITS, default="test")
    add("--count", type=_positive, default=12, help="graphs or nodes to draw (default: 12)")
    add("--nodes", nargs="+", type=int, default=[], help="the nodes to draw, for a node task")
    add("--graphs", nargs="+", type=int, default=[], help="the graphs of the split to draw, counted from 0")
    add("--out", type=Path, help="default: RUN/explain, or for several runs the first one's explain/together")
    shared(add, "dataset_root", "module")
    return parser


def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    silence_torchscript_warning()
    with short_failures("Run the same command again to go on."):
        try:
            args.run_command(args)
            sys.stdout.flush()
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    main()
