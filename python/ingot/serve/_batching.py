"""The queue of requests, and the threads that run them.

No request waits for company. A thread that becomes free takes the oldest one, with those behind it
that can join it, so batches grow with the load. It takes no more than its share of all requests:
otherwise they would move as one convoy, and cores would idle while its answers are sent.
"""

import contextlib
import threading
import time
from collections.abc import Hashable
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field

import numpy as np

from .._options import RunOptions
from ._metrics import Metrics
from ._model import Model
from ._protocol import Tensors


@dataclass(eq=False)
class _Job:
    model: Model
    feeds: Tensors
    key: Hashable | None
    # It stays pending while it runs, so that it can be cancelled at any time.
    result: Future[Tensors] = field(default_factory=Future)
    since: float = field(default_factory=time.perf_counter)

    @property
    def rows(self) -> int:
        return len(next(iter(self.feeds.values())))

    def finish(self, outcome: Tensors | Exception) -> None:
        with contextlib.suppress(InvalidStateError):
            if isinstance(outcome, Exception):
                self.result.set_exception(outcome)
            else:
                self.result.set_result(outcome)


def _run_together(jobs: list[_Job], options: RunOptions) -> list[Tensors]:
    first = jobs[0]
    if len(jobs) == 1:
        return [first.model.run(first.feeds, options)]
    feeds = {name: np.concatenate([job.feeds[name] for job in jobs]) for name in first.feeds}
    outputs = first.model.run_batch(feeds, options)
    parts, end = [], 0
    for job in jobs:
        start, end = end, end + job.rows
        parts.append({name: output[start:end] for name, output in outputs.items()})
    return parts


class Batcher:
    def __init__(self, runs: int, max_rows: int, metrics: Metrics) -> None:
        self._max_rows, self._metrics = max_rows, metrics
        self._changed = threading.Condition()
        self._waiting: dict[Future[Tensors], _Job] = {}
        self._running: dict[Future[Tensors], tuple[list[_Job], RunOptions]] = {}
        self._closed = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(runs)]
        for thread in self._threads:
            thread.start()

    def submit(self, model: Model, feeds: Tensors) -> Future[Tensors]:
        """Cancelling the future ends its run too, unless others still wait for that."""
        job = _Job(model, feeds, model.batch_key(feeds))
        job.result.add_done_callback(self._forget)
        with self._changed:
            self._waiting[job.result] = job
            self._changed.notify()
        return job.result

    def close(self) -> None:
        """Cancels what is left, and waits for the threads."""
        with self._changed:
            self._closed = True
            for result in [*self._waiting, *self._running]:
                result.cancel()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _forget(self, result: Future[Tensors]) -> None:
        with self._changed:
            self._waiting.pop(result, None)
            jobs, options = self._running.pop(result, ([], None))
            if options and result.cancelled() and all(job.result.cancelled() for job in jobs):
                options.terminate = True

    def _take(self) -> list[_Job]:
        """The next batch, which is empty once the queue is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return []
            first, *others = self._waiting.values()
            jobs, room = [first], 0 if first.key is None else self._max_rows - first.rows
            share = (len(self._waiting) + len(self._running)) / len(self._threads)
            for job in others:
                if room > 0 and len(jobs) < share and job.key == first.key and job.rows <= room:
                    jobs.append(job)
                    room -= job.rows
            for job in jobs:
                del self._waiting[job.result]
                self._metrics.queue_seconds.observe(time.perf_counter() - job.since)
            return jobs

    def _run(self, jobs: list[_Job]) -> None:
        """A batch that fails is run again in halves, so that a bad request fails alone."""
        options = RunOptions()
        with self._changed:
            jobs = [job for job in jobs if not (self._closed or job.result.cancelled())]
            self._running.update((job.result, (jobs, options)) for job in jobs)
        if not jobs:
            return
        self._metrics.batch_requests.observe(len(jobs))
        try:
            with self._metrics.run_seconds.time():
                results = _run_together(jobs, options)
        except Exception as error:
            if len(jobs) == 1:
                # Its traceback would hold the job, which holds it: a cycle full of tensors.
                jobs[0].finish(error.with_traceback(None))
            else:
                self._run(jobs[: len(jobs) // 2])
                self._run(jobs[len(jobs) // 2 :])
            return
        for job, result in zip(jobs, results, strict=True):
            job.finish(result)

    def _work(self) -> None:
        while not self._closed:
            self._run(self._take())
