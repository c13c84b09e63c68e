"""What ``good-plugins explain`` does: reload finished runs, and draw them."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph

from ..config.files import Flags, as_flags
from ..errors import InputError, unknown
from ..figure_files import print_style, save_figure
from ..methods.base import class_labels
from ..methods.idg import IDGOptions
from ..nn import MaskedNetwork, Output, SubgraphNetwork
from ..nn.encoder import Graph
from ..runs.folder import RunFolder
from ..runs.record import SELECTED_BY
from ..runs.resuming import refuse_other_run, stored_config, whole_record
from ..training.trainer import Trainer
from . import drawing, shift_plots

MAX_PANELS = 64
MAX_RUNS = 10
PLOTS = ("edges", "perturbation", "spectrum")
_NEIGHBOURHOOD = 40


class Wish(NamedTuple):
    """Whose edges to draw: the named graphs of a split or nodes, or else so many of the split's."""

    split: str = "test"
    panels: int = 12
    nodes: Sequence[int] = ()
    graphs: Sequence[int] = ()


def _reload(folder: Path, flags: Flags) -> Trainer:
    record = whole_record(folder)
    trainer = Trainer(stored_config(record, flags))
    if trainer.data.fingerprint != record.data["fingerprint"]:
        raise InputError("The run was trained on other data than is here now. Point --dataset_root to its data.")
    refuse_other_run(RunFolder(folder), trainer.identity.conflicts(record), "Give the code that it was trained with.")
    trainer.load_weights(folder / SELECTED_BY["val"])
    trainer.network.eval()
    return trainer


def _export(path: Path, parts: Iterator[dict[str, torch.Tensor]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        for number, columns in enumerate(parts):
            writer.writerows([list(columns)] if number == 0 else [])
            writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
    return path


def _describe(trainer: Trainer, y: torch.Tensor, logits: torch.Tensor) -> str:
    kind = trainer.method.task.kind
    if kind == "multi-class":
        return f"class {int(y)}, predicted {int(logits.argmax())}"
    if kind == "binary":
        return f"label {int(y)}, probability {float(logits.sigmoid()):.2f}"
    return f"value {float(y):.2f}, predicted {float(logits):.2f}" if kind == "regression" else ""


def _of_every_class(trainer: Trainer, split: str, count: int) -> list[int]:
    """Places within the split. The classes take turns, so that a rare one is shown too."""
    y = trainer.evaluator.labels(split).cpu()
    has_classes = trainer.method.task.kind in ("multi-class", "binary")
    labels = class_labels(y) if has_classes else torch.zeros(len(y))
    members = [(labels == label).nonzero().view(-1) for label in labels.unique()]
    turns = sorted((turn, group) for group, places in enumerate(members) for turn in range(min(len(places), count)))
    shares = Counter(group for _, group in turns[:count])
    return [
        place
        for group, share in shares.items()
        for place in members[group][torch.linspace(0, len(members[group]) - 1, share).long()].tolist()
    ]


def _kept_edges(trainer: Trainer, wish: Wish, out: Path, suffix: str) -> list[Path]:
    batches = trainer.evaluator.loaders[wish.split]
    if wrong := [index for index in wish.graphs if not 0 <= index < len(batches.graphs)]:
        raise InputError(f"There is no graph {wrong[0]}; those of {wish.split} are 0 to {len(batches.graphs) - 1}.")

    def columns() -> Iterator[dict[str, torch.Tensor]]:
        first = 0
        for batch in batches:
            output: Any = trainer.network.run(Graph.of(batch))
            owner = batch.batch[batch.edge_index[0]]
            source, target = batch.edge_index - batch.ptr[owner]
            truth = {"true": batch.edge_gt.int()} if "edge_gt" in batch else {}
            place = {"graph": owner + first, "source": source, "target": target}
            yield place | {"score": output.edge_score, "kept": output.kept.int()} | truth
            first += len(batch.y)

    panels = []
    for index in wish.graphs or _of_every_class(trainer, wish.split, wish.panels):
        graph = batches.graphs[torch.tensor([index])].to(trainer.run.device)
        output = trainer.network.run(Graph.of(graph))
        title = f"graph {index}: {_describe(trainer, graph.y, output.logits)}".rstrip(": ")
        panels.append(drawing.Panel(title, graph.update({"kept": output.kept}).cpu()))
    # DrugOOD's molecules have other features than atomic numbers and bond types.
    molecules = len(trainer.network.architecture.bond_sizes) == 3
    pictures = save_figure(drawing.subgraph_grid(panels, molecules), out, f"edges{suffix}")
    return [*pictures, _export(out / f"edge_scores{suffix}.csv", columns())]


def _neighbourhood(graph: Data, output: Output, node: int) -> Data:
    """Up to three hops around the node, as far as that stays readable."""
    both_ways, size = torch.cat([graph.edge_index, graph.edge_index.flip(0)], 1), len(graph.y)
    reach = [k_hop_subgraph(node, hops, both_ways, num_nodes=size)[0] for hops in (1, 2, 3)]
    nodes = next((nodes for nodes in reversed(reach) if len(nodes) <= _NEIGHBOURHOOD), reach[0][:_NEIGHBOURHOOD])
    nodes = torch.cat([nodes.new_tensor([node]), nodes[nodes != node]])
    whole = Data(edge_index=graph.edge_index, edge_score=output.edge_score, y=graph.y.view(-1), num_nodes=size)
    return whole.subgraph(nodes).cpu()


def _masked_edges(trainer: Trainer, wish: Wish, out: Path, suffix: str) -> list[Path]:
    graph, nodes = trainer.evaluator.loaders[wish.split][0], wish.nodes
    output: Any = trainer.network.run(Graph.of(graph))
    if wrong := [node for node in nodes if not 0 <= node < len(graph.y)]:
        raise InputError(f"There is no node {wrong[0]}; the nodes are 0 to {len(graph.y) - 1}.")
    chosen = nodes or trainer.evaluator.members[wish.split][_of_every_class(trainer, wish.split, wish.panels)].tolist()
    panels = [
        drawing.Panel(f"node {n}: {_describe(trainer, graph.y[n], output.logits[n])}", _neighbourhood(graph, output, n))
        for n in chosen
    ]
    pictures = save_figure(drawing.mask_grid(panels), out, f"edges{suffix}")
    columns = {"source": graph.edge_index[0], "target": graph.edge_index[1], "score": output.edge_score}
    return [*pictures, _export(out / f"edge_scores{suffix}.csv", iter([columns]))]


def _labelled(trainers: list[Trainer]) -> dict[str, Trainer]:
    """By the method, and by the settings in which runs that have them differ."""
    settings = [each.identity.settings | {"round": each.run.general.exp_round} for each in trainers]
    labels: dict[str, Trainer] = {}
    for number, (trainer, own) in enumerate(zip(trainers, settings, strict=True), 1):
        method, options = trainer.run.algorithm, type(trainer.run.options).model_fields
        peers = [other for other in settings if other["ood_alg"] == method]
        differing = [
            f"{name}={value}"
            for name, value in own.items()
            if name != "ood_alg" and any(other.get(name) != value for other in (peers if name in options else settings))
        ]
        label = " ".join([method.replace("_", "-"), *differing])
        labels[label + f" (run {number})" * (label in labels)] = trainer
    return labels


def _why_not(plot: str, trainer: Trainer) -> str:
    if plot == "edges" and not isinstance(trainer.network, MaskedNetwork | SubgraphNetwork):
        return "it needs a run that scores edges: IDG, or CIA-LRA with a mask"
    options, epochs_done = trainer.run.options, trainer.method.progress * trainer.run.train.max_epoch
    if plot == "edges" and isinstance(options, IDGOptions) and epochs_done < options.warmup:
        return "validation selected an epoch of the warm-up, before the extractor was trained"
    if plot == "perturbation" and trainer.method.task.level != "graph":
        return "it needs a graph-level task"
    if plot == "spectrum" and not shift_plots.weight_matrices(trainer.network.encoder):
        return "the encoder has no weight matrix with more than one singular value"
    return ""


def _check(wish: Wish, trainers: list[Trainer]) -> None:
    if len({(each.data.fingerprint, each.run.dataset.dataset_name) for each in trainers}) > 1:
        raise InputError("Runs that are drawn together must have been trained on the same data.")
    level = trainers[0].method.task.level
    if wish.nodes if level == "graph" else wish.graphs:
        raise InputError(f"This is a {level}-level task: choose what to draw with --{level}s.")
    for loaders in (each.evaluator.loaders for each in trainers if wish.split not in each.evaluator.loaders):
        raise unknown("split of this run", wish.split, loaders)


@torch.no_grad()
def explain(
    folders: Sequence[Path],
    out: Path | None = None,
    plots: Sequence[str] | None = None,
    wish: Wish = Wish(),  # noqa: B008 (immutable)
    dataset_root: Path | None = None,
    modules: Sequence[str] = (),
) -> list[Path]:
    """Uses the checkpoints selected on OOD validation. Returns the files written."""
    if max(wish.panels, len(wish.nodes), len(wish.graphs)) > MAX_PANELS or len(folders) > MAX_RUNS:
        raise InputError(f"At most {MAX_PANELS} graphs or nodes, and {MAX_RUNS} runs, can be drawn at once.")
    given = {"dataset_root": dataset_root, "module": list(modules)}
    trainers = [_reload(folder, as_flags({key: value for key, value in given.items() if value})) for folder in folders]
    _check(wish, trainers)
    runs, several, chosen = _labelled(trainers), len(trainers) > 1, {}
    for plot in plots or PLOTS:
        reasons = {label: _why_not(plot, trainer) for label, trainer in runs.items()}
        chosen[plot] = {label: runs[label] for label, reason in reasons.items() if not reason}
        if not chosen[plot] and (plots or (plot == "edges" and (wish.nodes or wish.graphs))):
            raise InputError(f"The {plot} plot cannot be drawn: {next(iter(reasons.values()))}.")
        for label in (label for label in runs if reasons[label]):
            print(f"The {plot} plot of {label} is left out: {reasons[label]}.")
    out, written = out or folders[0] / "explain" / ("together" if several else ""), []
    with print_style():
        for trainer in chosen.get("edges", {}).values():
            draw = _kept_edges if trainer.method.task.level == "graph" else _masked_edges
            written += draw(trainer, wish, out, f"_{trainers.index(trainer) + 1}" * several)
        for plot, figure_of in (("perturbation", shift_plots.perturbation), ("spectrum", shift_plots.spectrum)):
            if chosen.get(plot):
                written += save_figure(figure_of(chosen[plot]), out, plot)
    return written
