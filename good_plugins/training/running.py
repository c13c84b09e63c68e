"""A whole run of a plugin config: train or resume, select, record; or evaluate again."""

import sys

from pydantic_core import to_jsonable_python
from tqdm import tqdm

from ..config.run_config import RunConfig
from ..host.connection import host
from ..process import keep_freed_memory
from ..runs.checkpoints import host_keys
from ..runs.curves import curves
from ..runs.folder import CURVES, RunFolder
from ..runs.location import dirs_of_other_code, run_dir
from ..runs.log import RunLog, describe_epoch, log_path
from ..runs.provenance import circumstances
from ..runs.record import SELECTED_BY, Epoch, Record, scores_of
from ..runs.resuming import claim, readable_runs, refuse_other_run, runs_of_other_code
from ..runs.saving import Saver
from .initialising import inherited_uses, initialise
from .sharing import Courtesy
from .trainer import Trainer

_HELD_OUT_WARNINGS = {
    "labels": "Training reads validation and test labels. These scores are not comparable.",
    "predictions": "Training regularises held-out nodes by their predicted labels: these scores are transductive.",
    "features": "Training uses the features of held-out nodes beyond message passing.",
    "adaptation": "The model is adapted to held-out data before it predicts.",
}


def _notes(trainer: Trainer) -> dict[str, object]:
    return to_jsonable_python(trainer.method.notes(), fallback=lambda value: getattr(value, "tolist", value.__str__)())


def _new_record(trainer: Trainer) -> Record:
    run, method, uses = trainer.run, trainer.method, trainer.run.held_out_uses
    node_task = method.task.level == "node"
    nodes_seen = "training nodes" if method.full_batch else "features and edges of all nodes"
    # Training never gets a held-out graph.
    uses = uses if node_task else tuple(use for use in uses if use == "adaptation")
    return Record(
        **circumstances(run, trainer.identity, trainer.data, uses),
        metric=trainer.scoring.name,
        lower_is_better=trainer.scoring.lower_is_better,
        shape=trainer.shape,
        nodes_seen=nodes_seen if node_task else "training graphs",
        first_selectable_epoch=method.first_selectable_epoch,
        notes=_notes(trainer),
    )


def _warn_of_changes(log: RunLog, trainer: Trainer, stored: Record) -> None:
    if changes := "; ".join(trainer.identity.changes_since(stored).values()):
        log.write(f"This run is from before a change ({changes}). It is not averaged with later ones.", "WARNING")


def _rescale_average_precision(trainer: Trainer, record: Record) -> None:
    """Revision 1 counted a task without a positive as zero, so its mean is lower by a factor that the labels fix."""
    for split in trainer.evaluator.loaders:
        y = trainer.evaluator.labels(split)
        factor = int((~y.isnan()).any(0).sum()) / int((y == 1).any(0).sum())
        for epoch in record.epochs:
            epoch.splits[split]["score"] *= factor


def _resumed(trainer: Trainer, folder: RunFolder, log: RunLog) -> Record:
    """The record to go on with. The trainer is brought to its last epoch."""
    record, reopened = _new_record(trainer), folder.reopen()
    if not reopened:
        if trainer.run.train.init_from:
            record.held_out_uses = list(dict.fromkeys([*record.held_out_uses, *inherited_uses(trainer.run)]))
        return record
    stored, checkpoint = reopened
    refuse_other_run(folder, trainer.identity.conflicts(stored, more_epochs=True), "")
    trainer.restore(checkpoint)
    if len(stored.epochs) == trainer.run.train.max_epoch:
        log.write("All epochs are done. The record is rebuilt from last.ckpt.")
        return stored
    changes = trainer.identity.changes_since(stored)
    if changes.pop("metric revision", None):
        _rescale_average_precision(trainer, stored)
        stored.revisions["metric revision"] = record.revisions["metric revision"]
        stored.format_version = record.format_version
        folder.save_last(stored, checkpoint)
    record.epochs, record.follows_length = stored.epochs, stored.follows_length
    record.held_out_uses = stored.held_out_uses
    record.continued = [*stored.continued, *changes.values()]
    for change in changes.values():
        log.write(f"This run began before a change ({change}). It is averaged with no other.", "WARNING")
    log.write(f"Resuming after epoch {len(record.epochs) - 1}.")
    return record


def _announce(trainer: Trainer, log: RunLog, remarks: list[str]) -> None:
    run, dataset = trainer.run, trainer.run.dataset
    log.write(
        f"{run.algorithm} on {run.model.model_name}, {dataset.dataset_name} {dataset.domain} {dataset.shift_type} "
        f"(data: {trainer.data.origin}), seed {run.seed}, {run.device}, GOOD {host().version}"
    )
    for remark in (*remarks, *runs_of_other_code(run, trainer.identity)):
        log.write(remark)
    for name, start in run.options.starts().items():
        if start >= run.train.max_epoch:
            log.write(f"{name} is {start}: this run ends before the method reaches that stage.", "WARNING")


def _train_remaining(trainer: Trainer, record: Record, folder: RunFolder, log: RunLog) -> None:
    run, steps, done, epochs = trainer.run, len(trainer.batches), len(record.epochs), trainer.run.train.max_epoch
    on_terminal, final_log = getattr(sys.stderr, "isatty", bool)(), log_path(run.general.log_file, run_dir(run))

    def tell(where: RunLog, epoch: Epoch, show: bool) -> None:
        where.write(describe_epoch(epoch), show=show)
        if epoch.pairs == 0:
            where.write(f"The penalty found no pair in epoch {epoch.epoch}.", "WARNING", show=show)

    def saved(epoch: Epoch) -> None:
        """The log and the curves hold no epoch that a kill could take back."""
        plot(epoch)
        tell(log, epoch, show=False)

    with (
        tqdm(total=epochs * steps, initial=done * steps, unit="step", disable=not on_terminal, leave=False) as bar,
        curves(folder.path / CURVES, record.epochs) as plot,
        Saver(folder, record, saved) as saver,
        Courtesy() as courtesy,
    ):

        def after_step() -> None:
            bar.update()
            courtesy.look()

        for number in range(done, epochs):
            record.epochs.append(epoch := trainer.train_epoch(number, after_step))
            record.notes = _notes(trainer)
            record.follows_length |= trainer.method.clock.was_read
            checkpoint = host_keys(run, epoch, trainer.method.task.num_environments, final_log) | trainer.weights()
            saver.add(checkpoint, trainer.training_state())
            tell(RunLog(None), epoch, show=not on_terminal)
            bar.set_description(f"Epoch {number + 1}/{epochs}, validation {epoch.splits['val']['score']:.4f}", False)


def _scored_checkpoints(trainer: Trainer, folder: RunFolder) -> dict[str, dict[str, float]]:
    selected = {}
    for split in (split for split in SELECTED_BY if split in trainer.evaluator.loaders):
        epoch = trainer.load_weights(folder.path / SELECTED_BY[split])
        selected[split] = {"epoch": epoch} | scores_of(trainer.evaluate())
    return selected


def train(run: RunConfig) -> Record:
    """Continues an unfinished run of these settings, and leaves a finished one as it is."""
    home = RunFolder(run_dir(run))
    remarks: list[str] = []
    is_new = run.general.overwrite or not home.has_checkpoints()
    trainer = Trainer(
        run, lambda network: remarks.extend([initialise(network, run)] if run.train.init_from and is_new else [])
    )
    with home.locked():
        folder = claim(home, run, trainer.identity)
        log, stored = RunLog(log_path(run.general.log_file, folder.path)), folder.record()
        if stored and stored.finished and len(stored.epochs) == run.train.max_epoch:
            log = RunLog(None) if log.is_closed() else log
            log.write(f"The run in {folder.path} is finished. These are its stored scores; --overwrite trains again.")
            _warn_of_changes(log, trainer, stored)
            log.summarise(stored.metric, stored.selected)
            return stored
        _announce(trainer, log, remarks)
        folder.begin(record := _resumed(trainer, folder, log))
        for use in record.held_out_uses:
            log.write(_HELD_OUT_WARNINGS[use], "WARNING")
        _train_remaining(trainer, record, folder, log)
        if trainer.method.predicts_once:
            record.adapted = _scored_checkpoints(trainer, folder)
        folder.finish(record)
        if barren := sum(epoch.pairs == 0 for epoch in record.epochs):
            log.write(f"The penalty found no pair in {barren} of {len(record.epochs)} epochs.", "WARNING")
        log.write(f"Finished at {record.seconds_per_epoch:.3f} s per epoch. Run folder: {home.path}")
        log.summarise(record.metric, record.selected)
        home.adopt_replacement()
    return record


def evaluate_again(run: RunConfig) -> dict[str, dict[str, float]]:
    """Scores the selected checkpoints anew. It writes nothing, and also opens GOOD's own checkpoints."""
    trainer, folder, log = Trainer(run), RunFolder(run_dir(run)), RunLog(None)
    if not folder.has_checkpoints() and (earlier := list(readable_runs(dirs_of_other_code(run)))):
        folder, _ = min(earlier, key=lambda each: len(trainer.identity.conflicts(each[1])))
    if record := folder.record():
        refuse_other_run(folder, trainer.identity.conflicts(record), "Give the settings that it was trained with.")
        _warn_of_changes(log, trainer, record)
        if not record.has_all_epochs:
            log.write("This run is unfinished: these are its best epochs so far.", "WARNING")
    selected = _scored_checkpoints(trainer, folder)
    log.summarise(trainer.scoring.name, selected)
    return selected


def execute(run: RunConfig) -> None:
    """What ``goodtg`` does."""
    if run.device.type == "cpu":
        keep_freed_memory()
    (train if run.general.task == "train" else evaluate_again)(run)
