"""An archive on a Ray cluster: a task for each video, in processes that keep their engine between tasks."""

import itertools
import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from importlib import metadata
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from boxtrail import vendors
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.files import reporting_write_errors
from boxtrail.host import limit_cores
from boxtrail.runtime.archive.job import ArchiveJob, ArchiveVideo, VideoOutcome, portable_model, with_paths
from boxtrail.runtime.archive.worker import ArchiveWorker, failed
from boxtrail.runtime.engines import wanted_gpu
from boxtrail.runtime.models import cache
from boxtrail.runtime.sources.finding.result_names import record_folder

logger = logging.getLogger(__name__)

_RETRIES = 3
_QUEUED = 64  # videos beyond one for each CPU: no worker waits, and an autoscaler sees the demand
_CONNECTING_PATIENCE = 10.0  # seconds; Ray itself would keep trying for minutes
_HOST_AND_PORT = re.compile(r"\[?([\w.:-]+?)\]?:([0-9]{1,5})")


def track_on_cluster(address: str, job: ArchiveJob, videos: Iterable[ArchiveVideo]) -> Iterator[VideoOutcome]:
    options = job.options
    if gpu := wanted_gpu(options.model_name, options.engine, options.device):
        raise InputError("a cluster gives each worker its own GPU, so pass --device cuda with no number")
    model = portable_model(options.model_name)
    with _connection(address) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = worker_needs(nodes, on_gpu=gpu is not None)
        # Without max_calls=0, Ray ends a GPU's process after every task.
        task = ray.remote(**needs, max_retries=_RETRIES, max_calls=0)(_track_remotely)
        # In a list, Ray passes the reference and not the model, which only a new worker needs.
        setup = job, *model, needs["num_cpus"], metadata.version("boxtrail"), BoxtrailError.shows_flags
        parcel = [ray.put(setup)]
        most_pending = int(sum(node.get("CPU", 0) for node in nodes)) + _QUEUED
        waiting, told = iter(videos), set()
        pending: dict[Any, ArchiveVideo] = {}
        try:
            while True:
                for video in itertools.islice(waiting, most_pending - len(pending)):
                    pending[task.remote(parcel, _for_sending(video))] = video
                if not pending:
                    return
                (done,), _ = ray.wait(list(pending))
                outcome, messages = _collect(ray, done, pending.pop(done))
                for level, message in messages:
                    if level >= logging.WARNING or message not in told:  # every worker says how it started
                        logger.log(level, "%s", message)
                        told.add(message)
                yield outcome
        finally:
            for reference in pending:
                ray.cancel(reference)


def worker_needs(nodes: Sequence[Mapping[str, float]], on_gpu: bool) -> dict[str, int]:
    """A worker needs one CPU, or else one GPU and that GPU's share of the CPUs, which decode for it."""
    kind = "GPU" if on_gpu else "CPU"
    if not (able := [node for node in nodes if node.get(kind)]):
        raise InputError(f"no node of the cluster has a {kind}; start one that does")
    if not on_gpu:
        return {"num_cpus": 1, "num_gpus": 0}
    return {"num_cpus": min(int(node.get("CPU", 0) / node["GPU"]) for node in able), "num_gpus": 1}


@contextmanager
def _connection(address: str) -> Iterator[Any]:
    vendors.require("ray", "--cluster")
    # Otherwise Ray opens a socket to a public DNS server to learn this machine's address. A program that only
    # joins a cluster gets that from its node. Ray reads this once, at its import.
    with ExitStack() as stack:
        if (variable := "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") not in os.environ:
            os.environ[variable] = "0"
            stack.callback(os.environ.pop, variable)
        ray = vendors.load("ray", "--cluster")
    if ray.is_initialized():  # by the caller, who will end it too
        yield ray
        return
    _check_reachable(address := address.strip())
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        reason = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"cannot join the Ray cluster at {address} from this machine: {reason}") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)
    try:
        yield ray
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    if address == "auto":
        return
    if not (parts := _HOST_AND_PORT.fullmatch(address)) or int(parts[2]) > 65535:
        raise InputError("--cluster takes the HOST:PORT of a running Ray cluster's head, or auto")
    try:
        socket.create_connection((parts[1], int(parts[2])), _CONNECTING_PATIENCE).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from error


def _for_sending(video: ArchiveVideo) -> ArchiveVideo:
    """Make the paths absolute. The record folders made here show a worker that it shares this storage."""
    for path in video.targets:
        with reporting_write_errors(path):
            record_folder(path).mkdir(parents=True, exist_ok=True)
    return ArchiveVideo(video.name, video.path.absolute(), with_paths(video.files, Path.absolute))


def _collect(ray: Any, reference: Any, video: ArchiveVideo) -> tuple[VideoOutcome, list[tuple[int, str]]]:
    try:
        outcome, messages = ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, BoxtrailError):
            raise error.cause from None
        reason = str(error.cause).strip().rpartition("\n")[2] or repr(error.cause)
        raise BoxtrailError(f"a worker cannot run Boxtrail: {reason}") from error
    except ray.exceptions.RayError as error:
        reason = f"its worker was lost in each of {1 + _RETRIES} attempts ({type(error).__name__})"
        return failed(video, f"{video.path} was not tracked: {reason}"), []
    as_given = {path.absolute(): path for path in video.targets}
    outputs = [as_given.get(path, path) for path in outcome.outputs]
    return replace(outcome, video=video.path, outputs=outputs), messages


def _track_remotely(parcel: list[Any], video: ArchiveVideo) -> tuple[VideoOutcome, list[tuple[int, str]]]:
    """Runs on a worker. Returns the outcome, and the level and text of each message that was logged."""
    for path in video.targets:
        if not record_folder(path).is_dir():
            raise InputError(
                f"the node {socket.gethostname()} does not share {path.parent}; "
                "videos and results need the same paths on every node"
            )
    worker, log = _warm_worker(parcel[0])
    outcome = worker(video)
    records = [log.get() for _ in range(log.qsize())]
    return outcome, [(record.levelno, record.getMessage()) for record in records]


@lru_cache(maxsize=1)
def _warm_worker(reference: Any) -> tuple[ArchiveWorker, SimpleQueue[logging.LogRecord]]:
    job, content, suffix, cores, version, shows_flags = vendors.load("ray", "--cluster").get(reference)
    BoxtrailError.shows_flags = shows_flags
    if (own := metadata.version("boxtrail")) != version:
        raise InputError(f"the node {socket.gethostname()} has Boxtrail {own}; install {version} there")
    limit_cores(max(1, cores))
    log: SimpleQueue[logging.LogRecord] = SimpleQueue()
    root = logging.getLogger("boxtrail")
    root.handlers = [QueueHandler(log)]
    root.setLevel(logging.INFO)
    if cache.read(model := cache.entry("models", content, suffix)) != content:
        cache.write(model, content)
    return ArchiveWorker(replace(job, options=replace(job.options, model=model))), log
