import networkx as nx
import numpy as np
import pytest
import torch

from fedcore import storage
from fedcore.anomaly import steps
from fedcore.anomaly.embedding import FEWEST_FOR_RANGE
from fedcore.anomaly.learners import FedCigar
from fedcore.anomaly.tiling import BUDGETS
from fedcore.anomaly.trainer import Trainer
from fedcore.errors import DataError, RunError, SettingsError
from fedcore.learner import Group
from fedcore.measures import over_enough
from fedcore.weights import flat_weights

ALL = np.arange(11)
PRESETS = [None, "fedcigar-paper"]


def train(trainer, rounds, indices=ALL, **options):
    return [trainer.train(indices, **options) for _ in range(rounds)]


def test_training_lowers_the_loss(make_trainer, assorted):
    losses = train(make_trainer(assorted), 8)
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_graph_is_evaluated_the_same_in_any_company(make_trainer, assorted, preset):
    trainer = make_trainer(assorted, preset=preset)
    train(trainer, 2)
    together = trainer.evaluate(ALL[::-1])
    singly = [trainer.evaluate(np.array([index]), keep=False) for index in ALL[::-1]]
    for found, parts in zip(together, zip(*singly, strict=True), strict=True):
        np.testing.assert_allclose(found, np.concatenate(parts), rtol=1e-3, atol=1e-4)


def test_node_errors_times_the_gate_average_to_the_statistics(make_trainer, assorted):
    trainer = make_trainer(assorted, {"exact-nodes": 64})
    found, graphs = trainer.evaluate(ALL), trainer.graphs
    for errors, column in ((found.feature_error, 0), (found.edge_error, 2)):
        means = np.add.reduceat(errors * found.gate, graphs.ptr[:-1]) / graphs.sizes
        np.testing.assert_allclose(means, found.statistics[:, column], rtol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_restored_trainer_continues_exactly(make_trainer, assorted, preset, tmp_path):
    first, second = (make_trainer(assorted, preset=preset) for _ in range(2))
    train(first, 2)
    format = storage.Format("test", 1)
    storage.save(tmp_path / "state", format, first.state(), {})
    second.restore(storage.load(tmp_path / "state", format)[0])
    for trainer in (first, second):
        torch.manual_seed(101)
        train(trainer, 2)
    np.testing.assert_equal(second.state(), first.state())


@pytest.mark.parametrize(("gate", "collapses"), [("paper", True), ("balanced", False)])
def test_only_the_published_gate_collapses(make_trainer, assorted, gate, collapses):
    trainer = make_trainer(assorted, {"gate": gate, "learning-rate": 0.03})
    train(trainer, 10)
    w = trainer.evaluate(ALL).gate
    if collapses:
        assert w.mean() < 0.1
    else:
        assert w.mean() == pytest.approx(1) and w.min() > 1 / 3 and w.std() > 0.01


def test_sites_with_other_columns_start_alike_and_exchange_weights(make_trainer, assorted):
    narrow, wide = (make_trainer(assorted, labels=n, common_schema=False) for n in (3, 9))
    np.testing.assert_array_equal(narrow.weights(), wide.weights())
    train(narrow, 1)
    private = torch.nn.ModuleList([wide.network.adapter, wide.network.gate])
    before = flat_weights(private)
    wide.load_weights(narrow.weights())
    np.testing.assert_array_equal(narrow.weights(), wide.weights())
    np.testing.assert_array_equal(flat_weights(private), before)


def test_recurring_batches_are_recorded_once_with_all_that_a_step_changes(
    make_trainer, assorted, monkeypatch
):
    recordings = []

    def rehearse_and_undo(work, changed, workspace):
        before = [tensor.detach().clone() for tensor in changed]
        recordings.append(work())
        for tensor, value in zip(changed, before, strict=True):
            tensor.detach().copy_(value)
        return work

    monkeypatch.setattr(steps, "record", rehearse_and_undo)
    monkeypatch.setattr(steps, "Workspace", str)
    states = []
    for records in (False, True):
        trainer = make_trainer(assorted, {"dropout": 0}, preset="fedcigar-paper")
        trainer.stepper.records = records
        for half in (ALL[:6], ALL[6:]) * 4:
            trainer.train(half, proximal_mu=0.01)
        states.append(trainer.state())
    assert len(recordings) == 2
    np.testing.assert_equal(*states)


def test_what_is_shared(make_trainer, assorted):
    common, fedstar = make_trainer(assorted), make_trainer(assorted, structure_only=True)
    network = common.network
    assert common.weights().size == flat_weights(network).size - flat_weights(network.gate).size
    structure_channel = flat_weights(network.autoencoder.structure_encoder)
    np.testing.assert_array_equal(fedstar.weights(), structure_channel)
    with pytest.raises(RunError, match="shares"):
        common.load_weights(structure_channel)
    with pytest.raises(SettingsError, match="structure"):
        make_trainer(assorted, {"structure": False}, structure_only=True)


def test_the_proximal_term_is_that_of_fedprox(make_trainer, assorted):
    trainer = make_trainer(assorted, structure_only=True)
    stepper, batch = trainer.stepper, trainer.graphs.batch(ALL, trainer.device)
    stepper.begin_round()
    trainer.load_weights(trainer.weights() + 2)
    plain, pulled = (stepper.gradients(batch, mu)[1] for mu in (0, 0.25))
    shared = set(trainer.shared.parameters())
    for weight, one, other in zip(stepper.parameters, plain, pulled, strict=True):
        torch.testing.assert_close(other, one + 0.25 * 2 * (weight in shared))


def test_batches_hold_each_chosen_graph_once_within_the_limits(make_trainer):
    shapes = [nx.path_graph(n) for n in np.random.default_rng(100).integers(1, 60, 150)]
    trainer = make_trainer(shapes, {"batch-graphs": 8, "batch-nodes": 300})
    runs = trainer.training_runs(np.arange(0, 150, 2))
    assert sorted(np.concatenate(runs)) == list(range(0, 150, 2))
    assert all(len(run) <= 8 and trainer.graphs.sizes[run[:-1]].sum() < 300 for run in runs)


def test_one_graph_of_one_node_trains_under_batch_norm(make_trainer):
    trainer = make_trainer([nx.empty_graph(1)], preset="fedcigar-paper")
    assert np.isfinite(train(trainer, 2, np.array([0]))).all()


def test_no_graphs(make_trainer, assorted):
    trainer = make_trainer(assorted)
    assert trainer.evaluate(ALL[:0]).statistics.shape == (0, 4)
    with pytest.raises(DataError, match="no graph to train on"):
        trainer.train(ALL[:0])


def test_the_embedding_is_eq_9_or_the_mean_alone(make_trainer, assorted):
    trainer = make_trainer(assorted)
    g, few = trainer.evaluate(ALL).readout, FEWEST_FOR_RANGE - 1
    full, alone = (trainer.embedding(indices, anchored=False) for indices in (ALL, ALL[:few]))
    np.testing.assert_allclose(full, np.hstack([g.mean(0), g.max(0), g.min(0)]), atol=1e-5)
    np.testing.assert_allclose(alone, np.tile(g[:few].mean(0), 3), atol=1e-5)


def test_anchored_embeddings_ignore_training_and_private_columns(make_trainer, assorted):
    narrow, wide = (make_trainer(assorted, labels=n, common_schema=False) for n in (3, 9))
    train(narrow, 2)
    np.testing.assert_array_equal(narrow.embedding(ALL), wide.embedding(ALL))


@pytest.mark.parametrize(
    ("keys", "steps"),
    [({}, 4 + 4 + 1 + 1), ({"tolerance": None}, 16), ({"masking": True}, 16)],
)
def test_a_loss_that_has_settled_gets_one_step_a_round(make_trainer, assorted, keys, steps):
    trainer = make_trainer(assorted, {"learning-rate": 1e-5} | keys)
    learner = FedCigar(trainer, ALL, rounds=4, proximal_mu=0)
    while not learner.done:
        learner.advance(learner.step(Group()).terms)
        saved, learner = learner.state_dict(), FedCigar(trainer, ALL, rounds=4, proximal_mu=0)
        learner.load_state_dict(saved)
    assert trainer.stepper.adam.steps.max() == steps


def test_a_loss_over_one_graph_does_not_leave_the_site(make_trainer, assorted):
    trainer = make_trainer(assorted, {"batch-graphs": 1, "max-steps": 1})
    assert not over_enough(FedCigar(trainer, ALL, rounds=1, proximal_mu=0).step(Group()).metrics)


def test_a_step_stays_on_its_device_and_waits_for_no_value(make_trainer, assorted, monkeypatch):
    monkeypatch.setitem(BUDGETS, "meta", BUDGETS["cuda"])
    built = make_trainer(assorted, {"masking": True, "exact-nodes": 64})
    trainer = Trainer(built.network, built.graphs, built.schedule, torch.device("meta"))
    losses, gradients = trainer.stepper.gradients(trainer.graphs.batch(ALL, trainer.device), 0.1)
    assert all(tensor.is_meta for tensor in (losses, *gradients))
