"""Builds the model that the options name."""

import inspect

from distgraph.config.model import ModelOptions
from distgraph.errors import DistgraphError
from distgraph.models.base import Model, SnapshotModel
from distgraph.models.convolutions import layer_class
from distgraph.models.named import named_class
from distgraph.sampling.course import Course
from distgraph.seeding import seeded


def model_class(options: ModelOptions) -> type[Model]:
    found = named_class("model.factory", options.factory, Model)
    if issubclass(found, SnapshotModel) != bool(options.snapshot):
        need = "takes no" if options.snapshot else "needs a"
        raise DistgraphError(f"model={options.name} {need} model.snapshot.")
    try:
        inspect.signature(found).bind(options, None, **options.arguments)
    except TypeError as error:
        raise DistgraphError(f"model.arguments do not fit {options.factory}: {error}.") from None
    if options.roland.layer:
        layer_class(options.roland)
    return found


def build_model(course: Course) -> Model:
    """Every trainer draws the same weights, and the caller's random state is left alone."""
    with seeded(course.seed):
        return model_class(course.model)(course.model, course.scales, **course.model.arguments)
