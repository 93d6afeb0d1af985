"""What a run would need, from a short one with the same model and the same batch a trainer."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distgraph.bench.load import Load
from distgraph.bench.trial import Figures, Setup
from distgraph.config.model import ModelOptions
from distgraph.config.scaling import CapacityOptions
from distgraph.sampling.snapshots import cut_snapshots, settled
from distgraph.store.manifest import INDEX, LABELS, NODES, Manifest
from distgraph.store.mapped_files import ROWS_PER_BLOCK
from distgraph.store.store import Store
from distgraph.training.tensor_files import ROWS_PER_SHARD

_NODE_ARRAYS = ("offsets", "destinations", "first_received", "node_features")
_SAVED_ID_BYTES = 8  # a saved row names its node
_COPIES_OF_A_SHARD = 4  # held while it is saved: gathered, detached, serialised, and as bytes
# Every trainer holds these whole, however many share the rows.
_BYTES_PER_NODE = 1  # whether training has met it
_BYTES_PER_STEP = 48  # its bound, its time and its loss


class Size(NamedTuple):
    events: int
    nodes: int
    trainers: int
    samplers: int


class Needs(NamedTuple):
    """Traffic and time are for one epoch of training."""

    row_versions: int
    rows_gb: float  # of each trainer
    trainer_gb: float  # its peak, with the rows if they are in host memory
    index_gb: float
    store_gb: float  # with the index
    saved_gb: float  # one copy of all rows
    plan_gb: float
    exchange_gb: float
    epoch_seconds: float
    pace: str  # what sets that time


class Estimate(NamedTuple):
    short: Figures
    setup: Setup
    manifest: Manifest  # of the short run's store
    periods: float  # see `count_periods`
    load: Callable[[float], Load]  # in a graph so many times the short run's

    def needs(self, size: Size, cores: float = math.inf, link_gbit: float = math.inf) -> Needs:
        """`cores` are those of all processes together, and `link_gbit` is one trainer's."""
        short, setup = self.short, self.setup
        own = Size(short["events"], short["nodes"], setup.trainers, setup.samplers)
        longer = size.events / own.events
        steps = longer * own.trainers / size.trainers  # as a multiple of the short run's
        before, after = self.load(1), self.load(min(longer, size.nodes / own.nodes))
        planned, computed = after.plan / before.plan, after.computed / before.computed
        exchanged = self._exchanged(size, after.rows - before.rows)
        plan_gb = longer * planned * short["plan_gb"]
        exchange_gb = longer * exchanged * short["exchange_gb"]
        sampling = planned * short["sampling_cpu_seconds"]
        work = short["sampling_cpu_seconds"] + short["trainer_cpu_seconds"]
        if own.trainers * short["threads"] + own.samplers > cores:
            # The short run competed for them already, so more processes get no more than it got.
            cores = min(cores, work / short["epoch_seconds"])
        training = computed * short["compute_seconds"] + exchanged * short["exchange_seconds"]
        seconds = {
            "trainers": steps * training,
            "samplers": longer * sampling / size.samplers,
            "cores": longer * (sampling + computed * short["trainer_cpu_seconds"]) / cores,
            "network": 8 * (plan_gb + exchange_gb) / size.trainers / link_gbit,
        }
        pace = max(seconds, key=lambda name: seconds[name])
        fixed_gb = short["trainer_gb"] - self._growing_gb(own)
        return Needs(
            row_versions=self._row_versions(size),
            rows_gb=self._rows_gb(size),
            trainer_gb=fixed_gb + self._growing_gb(size) + self._saving_gb(size),
            index_gb=self._files_gb(size, f"{INDEX}/"),
            store_gb=self._files_gb(size),
            saved_gb=size.nodes * (short["row_bytes"] + _SAVED_ID_BYTES) / 1e9,
            plan_gb=plan_gb,
            exchange_gb=exchange_gb,
            epoch_seconds=seconds[pace],
            pace=pace,
        )

    def fills(self, size: Size, machine: CapacityOptions, rows_on_disk: bool) -> dict[str, float]:
        """Return the share that each need takes of a machine. Each one maps the whole index."""
        needs, beside = self.needs(size), min(size.trainers, machine.trainers_per_machine)
        elsewhere = needs.rows_gb * (not self.short["rows_on_host"])
        # Rows that the short run kept on a GPU go to the host once they outgrow it.
        memory = beside * (needs.trainer_gb + elsewhere * (not rows_on_disk))
        return {
            "trainers in memory": memory / machine.memory_gb,
            "index in memory": needs.index_gb / machine.memory_gb,
            "store on disk": (needs.store_gb + beside * elsewhere * rows_on_disk) / machine.disk_gb,
        }

    def batch_size(self, size: Size) -> int:
        return math.ceil(self.setup.batch_size * size.trainers / self.setup.trainers)

    def _exchanged(self, size: Size, more_row_bytes: float) -> float:
        """Return an event's traffic in rows and gradients, as a multiple of the short run's."""
        if self.setup.trainers == 1:
            return 0
        # Both a row and a part of the gradient cross the network unless they are the trainer's own.
        foreign, own_foreign = (1 - 1 / one.trainers for one in (size, self.setup))
        sent = 1e9 * self.short["exchange_gb"] / self.short["epoch_events"]
        return float(foreign * (1 / own_foreign + more_row_bytes / sent))

    def _row_versions(self, size: Size) -> int:
        """A period that fits one step of the short run may outgrow it."""
        outgrown = size.events / self.periods > self.batch_size(size)
        return 2 if outgrown else int(self.short["row_versions"])

    def _rows_gb(self, size: Size) -> float:
        row_bytes = self.short["row_bytes"] * self._row_versions(size)
        return float(row_bytes * size.nodes / size.trainers / 1e9)

    def _growing_gb(self, size: Size) -> float:
        steps = size.events / self.batch_size(size)
        whole = (_BYTES_PER_NODE * size.nodes + _BYTES_PER_STEP * steps) / 1e9
        return whole + self._rows_gb(size) * bool(self.short["rows_on_host"])

    def _saving_gb(self, size: Size) -> float:
        rows = min(ROWS_PER_SHARD, size.nodes / size.trainers)
        return float(_COPIES_OF_A_SHARD * rows * self.short["row_bytes"] / 1e9)

    def _files_gb(self, size: Size, prefix: str = "") -> float:
        """Each file grows either with the nodes or with the events."""
        manifest, arrays = self.manifest, self.manifest.arrays
        of_nodes = {*manifest.parts(NODES), *manifest.parts(LABELS)}
        of_nodes |= {
            file for name in _NODE_ARRAYS & arrays.keys() for file, _ in arrays[name].pieces
        }
        by_nodes, by_events = size.nodes / manifest.data.nodes, size.events / manifest.data.events
        return sum(
            file.size * (by_nodes if name in of_nodes else by_events) / 1e9
            for name, file in manifest.files.items()
            if name.startswith(prefix)
        )


def count_periods(store: Store, model: ModelOptions) -> float:
    """Return among how many snapshots, or instants, more events of the same span would fall."""
    time, scale = store.array("time"), store.manifest.time
    # With `updates_all` a step holds any snapshot. Those counted in events do not grow.
    if model.roland.updates_all or (model.snapshot or "").endswith("events"):
        return math.inf
    if model.snapshot:
        rule = settled(model.snapshot, time, scale, by_calendar=False)
        return len(cut_snapshots(rule, time, scale).start)
    gaps = np.diff(time[:ROWS_PER_BLOCK])
    if gaps.all():  # no ties, as with a counter of events
        return math.inf
    return int(time[-1] - time[0]) // max(1, int(np.gcd.reduce(gaps))) + 1
