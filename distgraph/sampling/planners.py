"""Picks the planner for a model's family."""

from distgraph.sampling.course import Course
from distgraph.sampling.planner import Planner
from distgraph.sampling.snapshot_planner import SnapshotPlanner
from distgraph.sampling.stream_planner import StreamPlanner


def planner_for(course: Course, trainers: int) -> Planner:
    return (SnapshotPlanner if course.model.snapshot else StreamPlanner)(course, trainers)
