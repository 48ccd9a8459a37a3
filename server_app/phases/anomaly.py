"""The exchanges of `task=anomaly`. `client_app.anomaly.job` says what a site does in each."""

from fedcore.settings import Settings
from server_app.phases.step import Step


def steps(settings: Settings) -> list[Step]:
    """Return the rounds, the sum of profiles if they are shared, and the close."""
    rounds = [Step("train", number) for number in range(1, settings.rounds + 1)]
    shares_profile = settings.profile == "shared" and settings.detector.uses_profile
    return [*rounds, *([Step("share_profile")] if shares_profile else []), Step("close")]
