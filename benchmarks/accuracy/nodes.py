"""The tables of `task=nodes`.

Encrypted and plain runs give the same result, so only the headline row pays for encryption.
"""

import statistics

from benchmarks.accuracy.tables import Cell, Keys, Outcome, Table, percent

IID, SKEWED = 10000, 1
PARTITIONS = {"IID": IID, "beta 1": SKEWED}
CITATIONS = ("Cora", "CiteSeer", "Cora_ML")

PLAIN = {"encrypt": False}
TWO_HOP = PLAIN | {"neighbors": "features-2hop"}
# The GCN that FedGCN's authors train, with time to converge.
GCN = {
    "rounds": 60,
    "classifier.network": "gcn",
    "classifier.hidden": 32,
    "classifier.optimizer": "sgd",
    "classifier.learning-rate": 0.5,
    "classifier.local-steps": 3,
}
FEDGCN = TWO_HOP | GCN
NO_SUMS = PLAIN | {"neighbors": "none"}
CENTRALIZED = NO_SUMS | GCN | {"sites": 1, "dirichlet-beta": IID}
# Those steps are too long for rows with hundreds of words, as on Amazon Computers. These were
# chosen on validation labels.
CENTRALIZED_ADAM = CENTRALIZED | {
    "rounds": 20,
    "classifier.optimizer": "adam",
    "classifier.learning-rate": 0.01,
    "classifier.weight-decay": 0.0,
    "classifier.local-steps": 30,
}
PAPER = PLAIN | {"preset": "gfl-sar-paper"}


def case(dataset: str, beta: float, keys: Keys) -> Keys:
    return {"task": "nodes", "dataset": dataset, "sites": 10, "dirichlet-beta": beta, **keys}


def accuracies(keys: Keys, datasets: tuple[str, ...] = CITATIONS) -> list[Cell]:
    return [percent(run, "accuracy") for run in _across(keys, datasets)]


def columns(datasets: tuple[str, ...] = CITATIONS) -> list[str]:
    return [f"{dataset}, {partition}" for dataset in datasets for partition in PARTITIONS]


def macro_f1(outcome: Outcome) -> float:
    metrics = outcome["summary"]["metrics"]
    classes = [name.removeprefix("recall_") for name in metrics if name.startswith("recall_")]
    pairs = ([metrics[f"recall_{c}"], metrics.get(f"precision_{c}", 0)] for c in classes)
    return 100 * statistics.mean(map(statistics.harmonic_mean, pairs))


def losses(keys: Keys, datasets: tuple[str, ...]) -> list[Cell]:
    return [
        Cell([run], lambda outcome: outcome["summary"]["metrics"]["test_loss"], digits=2)
        for run in _across(keys, datasets)
    ]


def _across(keys: Keys, datasets: tuple[str, ...]) -> list[Keys]:
    return [case(dataset, beta, keys) for dataset in datasets for beta in PARTITIONS.values()]


METHODS = {
    "Default (`scores`)": {},
    "FedGCN, 2-hop": FEDGCN,
    "Centralized GCN": CENTRALIZED,
}
MODES = {
    "`alone`": PLAIN | {"strategy": "alone"},
    "`none`": NO_SUMS,
    "`scores`": {},
    "`scores`, without the network": PLAIN | {"classifier.network": "none"},
    "`labels`": PLAIN | {"neighbors": "labels"},
    "`features-1hop`": PLAIN | {"neighbors": "features-1hop"},
    "`features-2hop`": TWO_HOP,
}
POLBLOGS_SITES = (10, 70)
LOSS_SETS = ("PolBlogs", "Cora_ML")
LARGER = ("Computers", "CS")

TABLES = [
    Table(
        "nodes",
        "Test accuracy of the delivered models in percent, 10 sites.",
        columns(),
        {name: accuracies(keys) for name, keys in METHODS.items()},
        headline=True,
    ),
    Table(
        "nodes-f1",
        "Macro F1 of the same runs, in percent.",
        columns(),
        {
            name: [Cell([run], macro_f1) for run in _across(keys, CITATIONS)]
            for name, keys in METHODS.items()
        },
    ),
    Table(
        "nodes-polblogs",
        "Test accuracy on PolBlogs' largest component under `features-2hop`, in percent.",
        [f"{sites} sites" for sites in POLBLOGS_SITES],
        {
            partition: [
                percent(case("PolBlogs", beta, TWO_HOP | {"sites": sites}), "accuracy")
                for sites in POLBLOGS_SITES
            ]
            for partition, beta in PARTITIONS.items()
        },
        most_seeds=1,
    ),
    Table(
        "nodes-unlike",
        "Test accuracy in percent on generated graphs of four classes, 10 sites, by the share of "
        "edges that join two nodes of one class. 25% is chance.",
        ["5% alike", "25% alike", "80% alike"],
        {
            name: [percent(case(dataset, IID, keys), "accuracy") for dataset in datasets]
            for name, keys, datasets in [
                ("Default (`scores`)", PLAIN, ["example-unlike", "example-random", "example"]),
                ("FedGCN, 2-hop", FEDGCN, ["example-unlike", "example-random", "example"]),
                ("Default, edges removed", PLAIN, ["example-edgeless"] * 3),
                ("Centralized MLP", CENTRALIZED, ["example-edgeless"] * 3),
            ]
        },
        headline=True,
    ),
    Table(
        "nodes-modes",
        "Test accuracy in percent by what is shared, 10 sites.",
        ["Cora, IID"],
        {name: [percent(case("Cora", IID, keys), "accuracy")] for name, keys in MODES.items()},
        most_seeds=2,
    ),
    Table(
        "nodes-losses",
        "Cross-entropy on test nodes, 10 sites.",
        columns(LOSS_SETS),
        {
            "GFL-SAR, as published": ["0.15", "0.17", "0.76", "0.96"],
            "FedGCN, as published": ["0.67", "0.68", "0.92", "1.42"],
            "`gfl-sar-paper`": losses(PAPER, LOSS_SETS),
            "FedGCN, 2-hop": losses(FEDGCN, LOSS_SETS),
        },
        most_seeds=1,
    ),
    Table(
        "nodes-paper",
        "Test accuracy of the preset `gfl-sar-paper` in percent, 10 sites, beta 1.",
        [*CITATIONS, "PolBlogs"],
        {
            "`gfl-sar-paper`": [
                percent(case(dataset, SKEWED, PAPER), "accuracy")
                for dataset in (*CITATIONS, "PolBlogs")
            ]
        },
        most_seeds=1,
    ),
    Table(
        "nodes-larger",
        "Test accuracy in percent on two larger graphs, 10 sites, IID. The GCN takes 600 steps "
        "of Adam.",
        ["Amazon Computers", "Coauthor CS"],
        {
            name: [percent(case(dataset, IID, keys), "accuracy") for dataset in LARGER]
            for name, keys in [("Default (`scores`)", PLAIN), ("Centralized GCN", CENTRALIZED_ADAM)]
        },
        most_seeds=1,
    ),
]
