"""`task=nodes` at a site: linear models, boosted trees, GFL-SAR, and the blend that stacks them."""

from dataclasses import replace
from typing import cast

import numpy as np

from client_app.federation import Federation
from client_app.job import Outcome, Site
from client_app.nodes.alone import Alone
from client_app.nodes.delivery import deliver
from client_app.nodes.model import NodesModel
from client_app.nodes.saved_sums import offline
from client_app.nodes.training import LocalNodes
from fedcore import releases
from fedcore.arrays import FloatArray
from fedcore.data import scaling
from fedcore.data.forms import GraphPart
from fedcore.nodes.labels import Labels, class_counts
from fedcore.nodes.stacking import affinity_terms
from fedcore.nodes.threshold import score_counts
from fedcore.seeds import derive_seed


async def train(local: LocalNodes, federation: Federation) -> int | None:
    """Learn a classifier of the site's nodes, and return the round whose network it keeps."""
    design, edges, best_round = local.design, federation.edges, 0
    if local.classes == 2:
        counts = class_counts(local.labels)
        local.choose_positive(await federation.sum(releases.CLASS_COUNTS, counts))
    if design.trees:
        await scale_summaries(local, federation)  # two sums, as for any numeric column
    await local.sum_features(edges)  # with neighbors=features-1hop or features-2hop
    if design.hops:  # there is a blend
        local.weigh_columns(await federation.sum(releases.FEATURE_COUNTS, local.column_counts()))
        await federation.fit(*local.scorers())
        await local.propagate(edges)  # a neighbor sum for each hop, and one of risk levels
        if local.chains:
            terms = affinity_terms(local.chains)
            local.learned["affinity"] = await federation.sum(releases.CLASS_AFFINITY, terms)
        if design.trees:
            await federation.fit(local.trees())
            local.free_tree_inputs()
        if local.has_few_labels:
            await federation.fit(local.blend(complete=False))
            await federation.fit(local.self_training())
    if design.architecture.network != "none":
        best_round = (await federation.fit(local.network())).best_round
    if design.hops:
        await federation.fit(local.blend(complete=True))
    if local.labels.positive is not None:
        scores = local.negative_scores()
        local.keep_threshold(
            scores, await federation.sum(releases.SCORE_COUNTS, score_counts(scores))
        )
    return best_round


async def scale_summaries(local: LocalNodes, federation: Federation) -> None:
    table, release = local.to_scale(), releases.SUMMARY_SCALES
    magnitudes = (await federation.sum(release, scaling.magnitudes(*table))).astype(np.int64)
    moments = await federation.sum(release, scaling.moments(*table, magnitudes))
    local.keep_scales(magnitudes, moments.astype(np.int64))


async def classify(site: Site[GraphPart], federation: Federation) -> Outcome:
    """Deliver a classifier of the site's nodes, and say what joining gained."""
    local = LocalNodes(site, federation.learned, federation.request.federation)
    if federation.accountant and federation.vault:  # under epsilon, only this model is shared
        await federation.fit(local.private_linear(federation.accountant))
        federation.leave(site.data.counts())
        local.federation = federation.request.federation
    elif federation.vault:
        local.spare_lone_examples(federation.class_holders)
    best_round = await train(local, federation)
    model, labels = NodesModel.of(local, federation.edges.received, local.usual), local.labels
    del local, federation.edges.received[:]  # what follows needs as much memory again
    return Outcome(deliver(site, model, labels, scores_alone(site, labels)), best_round)


def scores_alone(site: Site[GraphPart], labels: Labels) -> FloatArray | None:
    """Train again with no other site, if held-out nodes can compare the two. Nothing is sent."""
    tested = labels.classes[labels.judged] == labels.positive
    wanted = site.settings.strategy != "alone" and site.settings.classifier.compare_alone
    if not (wanted and tested.any() and not tested.all()):
        return None
    settings = site.settings.model_copy(update={"strategy": "alone", "neighbors": "none"})
    alone = Alone(derive_seed(settings.seed, site.name, "alone"))
    totals = {"sites": 1, "train": site.data.counts()["train"]}
    site = replace(site, shared=site.data, settings=settings, warn=lambda _: None)
    local = LocalNodes(site, alone.learned, totals)
    local.labels = labels
    offline(train(local, cast(Federation, alone)))
    return local.probabilities()[:, labels.positive]
