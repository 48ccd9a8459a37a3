"""`task=anomaly` at a site: train FedCIGAR, learn from labelled anomalies, and calibrate."""

from dataclasses import replace

import numpy as np

from client_app.anomaly.local import LocalGraphs
from client_app.anomaly.metrics import final_metrics
from client_app.anomaly.model import AnomalyModel
from client_app.anomaly.monitor import Monitor
from client_app.federation import Federation
from client_app.job import Outcome, Site
from fedcore import releases
from fedcore.anomaly.calibration import pooled_scores, score_histogram
from fedcore.anomaly.classifier import FEWEST_ANOMALIES, Classifier, chosen_weight, rank_sums
from fedcore.anomaly.detector import Detector, Observed
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.trainer import Evaluation
from fedcore.anomaly.views import TYPICAL_NODES
from fedcore.anomaly.weighting import CLASSIFIER, possible_views
from fedcore.arrays import FloatArray, IntArray, under
from fedcore.data.forms import GraphSet
from fedcore.data.writing import write_table
from fedcore.pages.templates import PAGE_NAME
from fedcore.releases import Release

PROFILE_BITS = 28


async def detect(site: Site[GraphSet], federation: Federation) -> Outcome:
    """Deliver a detector of anomalous graphs."""
    local, settings = LocalGraphs(site, federation), site.settings
    if learners := local.learners():  # FedCIGAR's network, the client embedding, any motifs
        await federation.fit(Monitor(local, settings), *learners)
    profile = local.profile
    if releases.PROFILE.used(settings):
        profile = await share_profile(local, federation)
    model = draft_model(local, federation, profile)
    observed, evaluation = model.observe(local.viewed)
    detector = local.calibrate(observed, federation.request.group)
    if releases.CLASSIFIER_GRADIENT.used(settings) or local.roles.examples.any():
        detector = await add_classifier(local, federation, model, observed, detector)
    if releases.SCORE_HISTOGRAM.used(settings):
        own = score_histogram(detector.normal_scores)
        others = await sum_of_others(local, federation, releases.SCORE_HISTOGRAM, own)
        detector = replace(detector, normal_scores=pooled_scores(detector.normal_scores, others))
    model.complete(local.viewed, detector)
    return deliver(local, federation, model, observed, evaluation)


async def sum_of_others(
    local: LocalGraphs, federation: Federation, release: Release, own: FloatArray | IntArray
) -> FloatArray:
    """Return what the group's other sites add. A site whose columns no other has keeps apart."""
    joins = local.site.schema_peers > 1
    return (await federation.sum(release, own * joins) - own) * joins


async def share_profile(local: LocalGraphs, federation: Federation) -> Profile:
    """Return the profile of the site's whole group."""
    totals, rule = federation.request.federation, local.site.settings.detector.weights
    # A graph adds about 1 to an entry, or, for counts, its size in their unit.
    limit = 4 * max(totals["train"], totals["nodes"] / TYPICAL_NODES) + 1
    release = replace(releases.PROFILE, limit=limit, step=limit / 2**PROFILE_BITS)
    names = list(local.profile.grams) if local.common_schema else possible_views(rule)
    others = await sum_of_others(local, federation, release, local.profile.flat(names, limit / 2))
    return local.profile.plus(names, others)


async def add_classifier(
    local: LocalGraphs,
    federation: Federation,
    model: AnomalyModel,
    observed: Observed,
    detector: Detector,
) -> Detector:
    """Learn from labelled anomalies, and give that the weight which cross-validation supports."""
    settings, roles, verdict = local.site.settings, local.roles, detector.judge(observed)
    is_shared = releases.CLASSIFIER_GRADIENT.used(settings)

    async def total(release: Release, own: FloatArray) -> FloatArray:
        return own + await sum_of_others(local, federation, release, own) if is_shared else own

    inputs = model.classifier_inputs(local.viewed, verdict)
    layout = (
        list(inputs.blocks) if local.common_schema else possible_views(settings.detector.weights)
    )
    classifier = Classifier(inputs, roles, layout, joined=is_shared and local.site.schema_peers > 1)
    classifier.begin(await total(releases.CLASS_SIZES, classifier.counts()))
    if is_shared:
        await federation.fit(classifier)
    else:
        classifier.fit_alone()
    logits = inputs.scores(under("classifier.", classifier.learned()), roles)
    own = rank_sums(np.sum(list(verdict.parts.values()), axis=0), logits, roles)
    weight = chosen_weight(own, await total(releases.CLASSIFIER_GAIN, own))
    if not weight:
        few = classifier.anomalies < FEWEST_ANOMALIES
        why = f"fewer than {FEWEST_ANOMALIES} train" if few else "cross-validation shows no gain"
        local.site.warn(f"Labelled anomalies get no weight in the score: {why}.")
        return detector
    model.learned |= classifier.learned()
    observed.novelty[CLASSIFIER] = logits
    return local.calibrate(observed, federation.request.group, weight)


def draft_model(local: LocalGraphs, federation: Federation, profile: Profile) -> AnomalyModel:
    """Return the model as it stands before calibration."""
    site, settings, learned = local.site, local.site.settings, dict(federation.learned)
    if local.motifs_for(federation.request.group) is None:
        learned.pop("motifs.weights", None)
    return AnomalyModel(
        site.schema,
        settings.network,
        settings.detector,
        settings.false_alarm_rate,
        local.described.time_unit,
        learned,
        local.norms,
        profile,
        site.device,
    )


def deliver(
    local: LocalGraphs,
    federation: Federation,
    model: AnomalyModel,
    observed: Observed,
    evaluation: Evaluation | None,
) -> Outcome:
    """Save the model, and write the scores that `trellis score` would give with it."""
    site, settings = local.site, local.site.settings
    model.save(site.folder / "model")
    page = site.folder / PAGE_NAME if settings.pages else None
    verdict, table = model.report(local.viewed, observed, evaluation, site.warn, page, site.name)
    write_table(table, site.folder / "scores.csv")
    flagged = verdict.p_values <= settings.false_alarm_rate
    too_few = model.warn_if_rate_is_too_low(site.warn)
    federation.counts = {
        "flagged graphs": int(flagged.sum()),
        "sites with too few graphs to flag any at this false-alarm-rate": int(too_few),
    }
    return Outcome(final_metrics(local.labels, verdict.scores, flagged))
