"""Which job a site runs for each value of `neighbors`."""

from client_app.nodes.feature_job import FeatureSumsJob
from client_app.nodes.job import NodesJob
from client_app.nodes.score_job import ScoreSumsJob
from fedcore.nodes.architecture import FEATURE_SUMS, SCORE_SUMS

JOBS: dict[str, type[NodesJob]] = {
    "none": NodesJob,
    **dict.fromkeys(SCORE_SUMS, ScoreSumsJob),
    **dict.fromkeys(FEATURE_SUMS, FeatureSumsJob),
}
