"""The first stages of an ingest, up to the view `events`, and what later ones need to know."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distgraph.progress import Progress
from distgraph.store.columns import has_two_sides
from distgraph.store.features import LABEL, Feature
from distgraph.store.location import Location
from distgraph.store.manifest import InputRecord
from distgraph.store.options import DataOptions
from distgraph.store.parsing import EVENT, SKIP_REASONS, stage_events
from distgraph.store.sql import Database
from distgraph.store.staging import stage_cells
from distgraph.store.summary import describe_reading
from distgraph.store.time_scale import TimeScale


@dataclass(frozen=True)
class Reading:
    """Saved as JSON, for an ingest that resumes."""

    scale: TimeScale
    features: list[Feature]
    label: str | None  # the column's name
    bipartite: bool
    events: int
    skipped: int
    inputs: list[InputRecord]
    settled: dict[str, Any]  # options that spell out what was detected, for later files

    @property
    def numbers(self) -> list[str]:
        return [feature.name for feature in self.features if not feature.is_category]

    @property
    def categories(self) -> list[str]:
        return [feature.name for feature in self.features if feature.is_category]

    @property
    def carried(self) -> list[Feature]:
        """The features, and the label if there is one."""
        return [*self.features, LABEL] if self.label else self.features


def read_input(
    database: Database,
    files: list[Location],
    data: DataOptions,
    skipped: Path,
    progress: Progress,
    is_first: bool = True,
) -> Reading:
    cells = stage_cells(database, files, data, progress=progress)
    with database.showing(progress, "Parsing", cells.row_count):
        parsed = stage_events(cells, data, skipped)
    for line in describe_reading(cells, parsed):
        progress.say(line)
    bipartite = has_two_sides(cells.table, cells.roles, data, is_first)
    return Reading(
        scale=parsed.scale,
        features=parsed.features,
        label=cells.name(cells.roles.label) if cells.roles.label else None,
        bipartite=bipartite,
        events=parsed.fates[EVENT],
        skipped=sum(parsed.fates.get(reason, 0) for reason in SKIP_REASONS),
        inputs=cells.inputs,
        settled=parsed.settled | ({"bipartite": True} if bipartite else {}),
    )
