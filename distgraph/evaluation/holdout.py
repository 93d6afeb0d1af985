"""The default protocol: train on the past, and score every later event once."""

from functools import partial

from distgraph.evaluation.boards import PooledBoard
from distgraph.evaluation.programme import Draft, Exam, Programme
from distgraph.sampling.candidates import EvaluationCandidates
from distgraph.sampling.scales import training_nodes


def holdout(draft: Draft) -> Programme:
    config, index = draft.config, draft.store.index
    train_end, validation_end = draft.cuts
    draft.add_stream("all")
    known = training_nodes(index, train_end)

    def exam(split: str, candidates: EvaluationCandidates) -> Exam:
        return Exam(draft.part("all", split, candidates), partial(PooledBoard, split, known))

    validation = exam("validation", EvaluationCandidates(config.seed, validation_end))
    test = exam(
        "test",
        EvaluationCandidates(
            config.seed,
            index.event_count,
            historical=True,
            ranked_share=min(
                1, config.eval.ranked_events / max(1, len(draft.events("all", "test")))
            ),
            ranked_negatives=config.eval.ranked_negatives,
        ),
    )
    closing = [[Exam(draft.part("all", "train")), validation, test]]
    negatives = "one random destination an event, pooled"
    return draft.finish("all", validation, closing, {"protocol": {"negatives": negatives}})
