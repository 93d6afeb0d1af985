"""The default protocol: train on the past, and score every later event once."""

from functools import partial

from distgraph.config.run import RunConfig
from distgraph.evaluation.boards import PooledBoard
from distgraph.evaluation.draft import Draft
from distgraph.evaluation.programme import Exam, Programme
from distgraph.sampling.candidates import EvaluationCandidates
from distgraph.sampling.course import ALL
from distgraph.sampling.scales import training_nodes


def holdout(draft: Draft) -> Programme:
    config, index = draft.config, draft.store.index
    train_end, validation_end = draft.cuts
    draft.add_stream(ALL)
    known = training_nodes(index, train_end)

    def exam(split: str, candidates: EvaluationCandidates) -> Exam:
        return Exam(draft.part(ALL, split, candidates), partial(PooledBoard, split, known))

    validation = exam("validation", EvaluationCandidates(config.seed, validation_end))
    tested = len(draft.events(ALL, "test"))
    test = exam("test", final_candidates(config, index.event_count, tested))
    closing = [[Exam(draft.part(ALL, "train")), validation, test]]
    negatives = "one random destination an event, pooled"
    return draft.finish(ALL, validation, closing, {"protocol": {"negatives": negatives}})


def final_candidates(config: RunConfig, pool_end: int, events: int) -> EvaluationCandidates:
    """Random and historical negatives for all `events`, and many more for a sample of them."""
    return EvaluationCandidates(
        config.seed,
        pool_end,
        historical=True,
        ranked_share=min(1, config.eval.ranked_events / max(1, events)),
        ranked_negatives=config.eval.ranked_negatives,
    )
