"""The exchanges of `task=nodes`. `client_app.nodes.job` says what a site does in each."""

from fedcore.nodes.architecture import FEATURE_SUMS, SCORE_SUMS
from fedcore.settings import Settings
from server_app.phases.step import Step

SELECT_BY = "val_accuracy"
# Newton steps of the blend: before the rounds, and after them, when the network joins it.
BLEND_STEPS = 4
FINAL_BLEND_STEPS = 3


def steps(settings: Settings) -> list[Step]:
    """Return the neighbor sums of the run's mode, the rounds, and the close."""
    # The first round has no average to evaluate, and the last one's needs a step of its own.
    rounds = [
        Step("train", number, select_by=SELECT_BY if number > 1 else None)
        for number in range(1, settings.rounds + 1)
    ]
    rounds.append(Step("evaluate", select_by=SELECT_BY))
    close = Step("close", deliver_best=True)
    if settings.neighbors in FEATURE_SUMS:
        sums = [*_for_everyone("bound_features"), *_for_everyone("sum_features")]
        if settings.neighbors == "features-2hop":
            sums += _for_everyone("relay_features")
        return [*sums, *rounds, close]
    if settings.neighbors not in SCORE_SUMS:
        return [*rounds, close]
    return [
        *_for_everyone("count_columns"),
        *_for_everyone("train_scorer", settings.classifier.scorer_steps),
        *_for_everyone("sum_scores", settings.classifier.hops),
        *_for_everyone("sum_affinity"),
        *_for_everyone("fit_blend", BLEND_STEPS),
        *rounds,
        Step("join_blend", needs_everyone=True, deliver_best=True),
        *_for_everyone("fit_blend", FINAL_BLEND_STEPS - 1),
        Step("close"),
    ]


def _for_everyone(name: str, times: int = 1) -> list[Step]:
    return [Step(name, needs_everyone=True)] * times
