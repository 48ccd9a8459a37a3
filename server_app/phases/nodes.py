"""The exchanges of `task=nodes`. The jobs in `client_app.nodes` say what a site does in each."""

from fedcore.nodes.architecture import FEATURE_SUMS, SCORE_SUMS
from fedcore.settings import Settings
from server_app.phases.step import Step

SELECT_BY = "val_accuracy"
# Newton steps of the blend: by itself, while the student learns from it, and after the rounds.
BLEND_STEPS = 2
STUDENT_EXCHANGES = 3
FINAL_BLEND_STEPS = 3


def steps(settings: Settings) -> list[Step]:
    """Return the neighbor sums of the run's mode, the rounds, and the close."""
    classifier = settings.classifier
    names = ["count_columns", *["train_scorer"] * classifier.scorer_steps]
    scorer = [Step(name, needs_everyone=settings.neighbors != "none") for name in names]
    if settings.neighbors in SCORE_SUMS:
        sums = _for_everyone("sum_scores", classifier.hops) + _for_everyone("sum_affinity")
        return scorer + sums + _blended_rounds(settings.rounds)
    sums = []
    if settings.neighbors in FEATURE_SUMS:
        sums = _for_everyone("bound_features") + _for_everyone("sum_features")
    if settings.neighbors == "features-2hop":
        sums += _for_everyone("relay_features")
    if is_blended(settings):
        return sums + scorer + _blended_rounds(settings.rounds)
    return [*sums, *_rounds(settings.rounds), Step("close", deliver_best=True)]


def is_blended(settings: Settings) -> bool:
    """Only score sums blend a GCN, which is otherwise the baseline that it is in the papers."""
    classifier = settings.classifier
    return settings.neighbors in SCORE_SUMS or (
        classifier.blend and classifier.network == "gfl-sar"
    )


def _rounds(count: int) -> list[Step]:
    """The first round has no average to evaluate, and the last one's needs a step of its own."""
    later = [Step("train", number, select_by=SELECT_BY) for number in range(2, count + 1)]
    return [Step("train", 1), *later, Step("evaluate", select_by=SELECT_BY)]


def _blended_rounds(count: int) -> list[Step]:
    return [
        *[Step("fit_blend")] * BLEND_STEPS,
        *[Step("train_student")] * STUDENT_EXCHANGES,
        *_rounds(count),
        Step("join_blend", deliver_best=True),
        *[Step("fit_blend")] * (FINAL_BLEND_STEPS - 1),
        Step("close"),
    ]


def _for_everyone(name: str, times: int = 1) -> list[Step]:
    return [Step(name, needs_everyone=True)] * times
