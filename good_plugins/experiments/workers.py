"""Running jobs side by side, each in a process of its own, so that one that dies takes no other with it."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..host.failures import short_failures

CONSOLE_LOG = "console.txt"


class Job(NamedTuple):
    """``function(*arguments)``, with all that it prints going to ``console``."""

    function: Callable[..., object]
    arguments: tuple[Any, ...]
    console: Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _work(job: Job, environment: dict[str, str], threads: int) -> None:
    os.environ.update(environment)
    torch.set_num_threads(threads)
    job.console.parent.mkdir(parents=True, exist_ok=True)
    with job.console.open("w") as console:
        os.dup2(console.fileno(), 1)
        os.dup2(console.fileno(), 2)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    with short_failures():
        job.function(*job.arguments)


def run_jobs(jobs: Sequence[Job], workers: int, gpus: Sequence[str] = ()) -> Iterator[tuple[Job, int]]:
    """Yields each job with its exit code as it ends. Workers take ``gpus`` in turn; an empty name means none."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["good_plugins.experiments.preload"])
    threads, waiting, free = max(usable_cores() // workers, 1), list(reversed(jobs)), list(range(workers))
    running: dict[Any, tuple[Any, Job, int]] = {}
    try:
        while waiting or running:
            while waiting and free:
                job, slot = waiting.pop(), free.pop()
                device = {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}
                process = context.Process(target=_work, args=(job, dict(os.environ) | device, threads))
                process.start()
                running[process.sentinel] = (process, job, slot)
            for sentinel in wait(running):
                process, job, slot = running.pop(sentinel)
                process.join()
                free.append(slot)
                yield job, process.exitcode
    finally:
        for process, *_ in running.values():
            process.terminate()
            process.join()


def console_tail(console: Path) -> str:
    lines = console.read_text(errors="replace").splitlines()[-6:] if console.exists() else ["(it never started)"]
    return "\n".join(f"    {line}" for line in lines)
