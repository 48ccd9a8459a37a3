import pytest

from fedcore.consent import RISKS, consents_needed
from fedcore.releases import ENCRYPTED, catalogue
from fedcore.settings import resolve


@pytest.mark.parametrize("encrypt", [True, False])
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, set()),
        ({"profile": "shared"}, {"profile"}),
        ({"task": "nodes", "neighbors": "scores"}, {"scores"}),
        ({"task": "nodes", "neighbors": "none"}, set()),
        ({"task": "nodes", "neighbors": "labels"}, {"labels"}),
        ({"task": "nodes", "neighbors": "features-1hop"}, {"features"}),
        ({"task": "nodes", "neighbors": "features-2hop"}, {"features"}),
    ],
)
def test_consent_and_readers_follow_the_settings(keys, words, encrypt):
    settings = resolve(keys | {"encrypt": encrypt})
    assert consents_needed(settings).keys() == words | (set() if encrypt else {"plaintext"})
    for release in catalogue(settings).values():
        exposed = "the coordinator reads each term" in release.reader(settings)
        assert exposed == (release.route in ENCRYPTED and not encrypt)


@pytest.mark.parametrize("task", ["anomaly", "nodes"])
def test_a_site_that_is_alone_releases_only_counts_metrics_and_errors(task):
    settings = resolve({"task": task, "strategy": "alone", "encrypt": False})
    assert list(catalogue(settings)) == ["hello", "step", "metrics", "counts", "failure"]
    assert not consents_needed(settings)


def test_each_consent_has_its_risk_in_words():
    assert {release.consent for release in catalogue().values()} - {None} <= RISKS.keys()
