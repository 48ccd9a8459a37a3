"""Which job a site runs for each value of `neighbors`."""

from client_app.nodes.feature_job import FeatureSumsJob, RelayedSumsJob
from client_app.nodes.job import NodesJob
from client_app.nodes.local_job import LocalJob
from client_app.nodes.score_job import ScoreSumsJob
from fedcore.nodes.architecture import SCORE_SUMS

JOBS: dict[str, type[NodesJob]] = {
    "none": LocalJob,
    **dict.fromkeys(SCORE_SUMS, ScoreSumsJob),
    "features-1hop": FeatureSumsJob,
    "features-2hop": RelayedSumsJob,
}
