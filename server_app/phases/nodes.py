"""The exchanges of `task=nodes`. The jobs in `client_app.nodes` say what a site does in each."""

from fedcore.nodes.architecture import FEATURE_SUMS, SCORE_SUMS
from fedcore.settings import Settings
from server_app.phases.step import Step

SELECT_BY = "val_accuracy"
# Newton steps of the blend: before the rounds, and after them, when the network joins it.
BLEND_STEPS = 4
FINAL_BLEND_STEPS = 3


def steps(settings: Settings) -> list[Step]:
    """Return the neighbor sums of the run's mode, the rounds, and the close."""
    classifier = settings.classifier
    scorer = _for_everyone("count_columns") + _for_everyone("train_scorer", classifier.scorer_steps)
    if settings.neighbors in SCORE_SUMS:
        sums = _for_everyone("sum_scores", classifier.hops) + _for_everyone("sum_affinity")
        return scorer + sums + _blended_rounds(settings.rounds)
    sums = []
    if settings.neighbors in FEATURE_SUMS:
        sums = _for_everyone("bound_features") + _for_everyone("sum_features")
    if settings.neighbors == "features-2hop":
        sums += _for_everyone("relay_features")
    if sums and classifier.blend and classifier.network == "gfl-sar":
        return sums + scorer + _blended_rounds(settings.rounds)
    return [*sums, *_rounds(settings.rounds), Step("close", deliver_best=True)]


def _rounds(count: int) -> list[Step]:
    """The first round has no average to evaluate, and the last one's needs a step of its own."""
    later = [Step("train", number, select_by=SELECT_BY) for number in range(2, count + 1)]
    return [Step("train", 1), *later, Step("evaluate", select_by=SELECT_BY)]


def _blended_rounds(count: int) -> list[Step]:
    return [
        *[Step("fit_blend")] * BLEND_STEPS,
        *_rounds(count),
        Step("join_blend", deliver_best=True),
        *[Step("fit_blend")] * (FINAL_BLEND_STEPS - 1),
        Step("close"),
    ]


def _for_everyone(name: str, times: int = 1) -> list[Step]:
    return [Step(name, needs_everyone=True)] * times
