"""The driver's watch over a job on Ray: it shows progress, and names whoever dies or hangs."""

import time
from collections.abc import Callable
from typing import Any

import ray

from distgraph.cluster.ray_crew import Crew
from distgraph.cluster.ray_relay import SILENT_SECONDS, Pulse
from distgraph.cluster.ray_resources import Allotment
from distgraph.errors import DistgraphError, Stopped
from distgraph.evaluation.metrics import Metrics
from distgraph.progress import Progress

_POLL_SECONDS = 0.2
_START_SECONDS = 180  # for a process to import torch, once it has its resources


class Watch:
    def __init__(
        self, crew: Crew, allotment: Allotment, placings: list[Any], progress: Progress
    ) -> None:
        """Each of `placings` is a reference that is ready once a sampler has started."""
        self._unplaced = placings
        self._cluster, self._allotment = crew.config.cluster, allotment
        self._conductor, self._samplers = crew.conductor, crew.samplers
        self._progress, self._restarts = progress, 0
        self._pulses: dict[int, Pulse] = {}
        self._heard: dict[int, float] = {}
        self._replaced: dict[int, float] = {}
        self._gone: set[str] = set()  # the places of trainers before a restart
        self._moved = time.monotonic()  # when the trainers last got on, or began to start
        self._reservation: Any = None  # Ray Train itself gives up those before a restart

    def until_done(self, stopping: Callable[[], bool]) -> Metrics:
        while True:
            for kind, content in self._letters(stopping()):
                if kind == "result":
                    return dict(content)
                self._read(kind, content)
            if self._unplaced:
                _, self._unplaced = ray.wait(
                    self._unplaced, num_returns=len(self._unplaced), timeout=0
                )
            if len(self._pulses) == self._cluster.trainers and not self._unplaced:
                self._check_running()
            elif stopping():
                raise Stopped  # nobody has anything to save
            else:
                self._check_starting()
            time.sleep(_POLL_SECONDS)

    def dismiss(self) -> None:
        """End the trainers. Ray would keep their resources reserved until the driver leaves."""
        ray.kill(self._conductor)
        if self._reservation:
            ray.util.remove_placement_group(self._reservation)

    def _letters(self, stopping: bool) -> list[tuple[str, Any]]:
        try:
            return ray.get(self._conductor.collect.remote(stopping))
        except ray.exceptions.RayActorError:
            raise DistgraphError(
                "The process that controls the trainers died, perhaps for lack of memory on the "
                "driver's machine. The same command resumes."
            ) from None

    def _read(self, kind: str, content: Any) -> None:
        match kind:
            case "advance":
                self._progress.advance(*content)
            case "say":
                self._progress.say(content)
            case "pulse" if content.place not in self._gone:
                before, now = self._pulses.get(content.rank), time.monotonic()
                if before is None or before.exchanges != content.exchanges:
                    self._moved = now
                self._pulses[content.rank], self._heard[content.rank] = content, now
            case "placed":
                self._reservation = content
            case "lost":
                self._note_loss(content)
            case "hung sampler":
                self._replace_sampler(content)
            case "stopped":
                raise Stopped(content)
            case "error":
                raise DistgraphError(content)
            case "failure":
                raise DistgraphError(
                    f"The trainers failed, after {self._cluster.restarts} restart(s). The same "
                    f"command resumes; cluster.restarts allows more. Ray says: {content}"
                )

    def _note_loss(self, ranks: list[int]) -> None:
        self._restarts += 1
        ranks = ranks or [pulse.rank for pulse in self._silent(SILENT_SECONDS)]
        cause = " and ".join(f"{self._name(rank)} was lost" for rank in ranks) or "A trainer failed"
        again = f". Restarting, {self._restarts} of at most {self._cluster.restarts} times"
        self._progress.say(f"{cause}{again * (self._restarts <= self._cluster.restarts)}.")
        self._gone |= {pulse.place for pulse in self._pulses.values()}
        self._pulses, self._moved = {}, time.monotonic()

    def _replace_sampler(self, number: int) -> None:
        now, seconds = time.monotonic(), self._cluster.timeout_seconds
        if now > self._replaced.get(number, -seconds) + seconds / 2:  # each trainer reports it
            self._progress.say(f"Sampler {number} has hung for {seconds} s. Replacing it.")
            ray.kill(self._samplers[number], no_restart=False)
            self._replaced[number] = now
        self._moved = now

    def _check_running(self) -> None:
        now, seconds = time.monotonic(), self._cluster.timeout_seconds
        self._check_resources()
        last = min(self._pulses.values(), key=lambda pulse: pulse.exchanges)
        waited_for = any(pulse.exchanges > last.exchanges for pulse in self._pulses.values())
        # Later than a sampler's timeout, so that a trainer is not blamed for waiting for one.
        late = [last] if waited_for and now > self._moved + 1.5 * seconds else []
        for pulse in self._silent(seconds) or late:
            self._progress.say(f"{self._name(pulse.rank)} has hung for {seconds} s. Ending it.")
            self._conductor.end.remote(pulse.rank)
            self._moved, self._heard = now, dict.fromkeys(self._heard, now)

    def _check_starting(self) -> None:
        waited, seconds = time.monotonic() - self._moved, self._cluster.wait_seconds
        self._check_resources()
        if waited > seconds + _START_SECONDS:
            late = "samplers" if self._unplaced else "trainers"
            raise DistgraphError(
                f"The {late} have not started in {waited:.0f} s. Other jobs may hold the "
                "resources, or no one node has enough. See `ray status`, or raise "
                "cluster.wait_seconds."
            )

    def _check_resources(self) -> None:
        seconds = self._cluster.wait_seconds
        stalled = time.monotonic() > self._moved + seconds
        if stalled and (shortage := self._allotment.shortage(self._cluster)):
            raise DistgraphError(f"{shortage} Or raise cluster.wait_seconds from {seconds}.")

    def _silent(self, seconds: float) -> list[Pulse]:
        since = time.monotonic() - seconds
        return [pulse for rank, pulse in self._pulses.items() if self._heard[rank] < since]

    def _name(self, rank: int) -> str:
        return f"Trainer {rank}" + (
            f" ({self._pulses[rank].place})" if rank in self._pulses else ""
        )
