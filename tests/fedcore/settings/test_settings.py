import tomllib
from pathlib import Path

import pytest

from fedcore.errors import SettingsError
from fedcore.settings import resolve
from fedcore.settings.loading import built_in_presets, known_keys, parse_assignments
from fedcore.settings.run_config import from_run_config, to_run_config

MANIFEST = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())


def test_defaults_follow_the_task():
    assert resolve({}).strategy == "cluster"
    assert resolve({"task": "nodes"}).strategy == "fedavg"
    assert resolve({"task": "nodes", "strategy": "alone"}).neighbors == "none"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"round": 3}, "Did you mean rounds"),
        ({"normal_class": 1}, "Did you mean normal-class"),
        ({"rounds": "many"}, "rounds is 'many'.*integer"),
        ({"rounds": True}, "rounds is True"),
        ({"encrypt": "maybe"}, "encrypt is 'maybe'"),
        ({"task": "node"}, "'anomaly' or 'nodes'"),
        ({"quorum": 2}, "less than or equal to 1"),
        ({"sites": 1000}, "256"),
        ({"task": "nodes", "strategy": "cluster"}, "Use fedavg"),
        ({"preset": "nothing"}, "fedcigar-paper"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(SettingsError, match=message):
        resolve(keys)


def test_a_key_overrides_a_file_and_a_file_its_preset(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("preset: fedcigar-paper\nrounds: 7\nseed: 3\n")
    settings = resolve({"preset": str(path), "seed": 4, "dataset": "AIDS"})
    assert (settings.rounds, settings.seed) == (7, 4)
    assert settings.network == resolve({"preset": "fedcigar-paper", "dataset": "AIDS"}).network
    assert settings.network != resolve({"preset": "fedcigar-paper", "dataset": "DD"}).network


def test_assignments_are_read_as_people_type_them():
    settings = resolve(parse_assignments(["false-alarm-rate=1e-2", "encrypt=false", "dataset=DD"]))
    assert (settings.false_alarm_rate, settings.encrypt, settings.dataset) == (0.01, False, "DD")


@pytest.mark.parametrize("preset", [None, *built_in_presets()])
def test_settings_survive_the_run_config(preset):
    settings = resolve({"preset": preset, "seed": 5})
    declared = MANIFEST["tool"]["flwr"]["app"]["config"]
    assert from_run_config(declared | to_run_config(settings)) == settings


def test_set_carries_any_key():
    assert from_run_config({"set": "threads=2 pages=false", "rounds": 3}).threads == 2


def test_the_manifest_declares_the_public_keys_as_unset():
    declared = MANIFEST["tool"]["flwr"]["app"]["config"]
    assert set(declared.values()) == {""}
    assert declared.keys() - dict(known_keys()).keys() == {"set"}
