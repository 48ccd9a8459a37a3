"""The tables for `task=anomaly`. Published figures are from FedCIGAR's Tables 1 and 2."""

from statistics import mean

from benchmarks.accuracy.tables import Cell, Keys, Outcome, Table, percent

SINGLE_SETS = ["IMDB-BINARY", "MUTAG", "DD", "AIDS"]
ALL_SETS = [*SINGLE_SETS, "MOLECULES", "BIOCHEM", "SMALL", "MIX"]
COMPARED_SETS = [*SINGLE_SETS, "MOLECULES", "example"]
FLIPPED_SETS = ["IMDB-BINARY", "MUTAG", "AIDS"]
PUBLISHED_AUC = ["70.3", "97.5", "83.1", "99.3", "74.2", "72.2", "70.0", "63.8"]
PUBLISHED_F1 = ["65.2", "91.7", "76.8", "98.8", "69.5", "65.0", "61.1", "55.0"]
MANY_SITES = {"DHFR": 10, "BZR": 10, "IMDB-BINARY": 20}
SITE_COUNTS = [2, 5, 10, 20]
MIXTURES = {
    "BZR+ENZYMES+IMDB-BINARY": 12,
    "DHFR+AIDS+PROTEINS+IMDB-MULTI": 16,
    "BZR+DHFR+IMDB-BINARY": 30,
}

ALONE = {"strategy": "alone"}
SHARED = {"profile": "shared"}
PAPER = {"preset": "fedcigar-paper"}
RAW = {"detector.evidence": "raw"}
RECONSTRUCTION = {"detector.evidence": "reconstruction"}
PROFILE = {"detector.evidence": "profile"}
SIZE = {"detector.evidence": "size"}
ABLATIONS: dict[str, Keys] = {
    "without structure encoding": {"network.structure": False},
    "without gate": {"network.gate": "none"},
    "without clusters (`fedavg`)": {"strategy": "fedavg"},
}


def row(datasets: list[str], keys: Keys, metric: str = "auc") -> list[Cell]:
    return [percent({"dataset": dataset, **keys}, metric) for dataset in datasets]


def best_round(outcome: Outcome) -> float:
    """The paper's protocol. Round 1 measures the untrained network, and the close the last one."""
    rounds = [*outcome["history"][1:], outcome["summary"]["metrics"]]
    return 100 * max(figures["auc"] for figures in rounds)


def against(baseline: Keys, keys: Keys, sites: dict[str, int]) -> list[Cell]:
    """Return AUC on each data set, their mean, and its gain over `baseline` on the same splits."""
    splits = [{"dataset": dataset, "sites": count} for dataset, count in sites.items()]
    ours, theirs = ([{**split, **side} for split in splits] for side in (keys, baseline))
    return [
        *(percent(run, "auc") for run in ours),
        Cell(ours, _mean_auc),
        Cell(ours + theirs, lambda *o: _mean_auc(*o[: len(ours)]) - _mean_auc(*o[len(ours) :])),
    ]


def sweep(key: str, values: list[float]) -> Table:
    rows = {
        f"{dataset}, {name}": [
            percent({"dataset": dataset, f"network.{key}": value, **keys}, "auc")
            for value in values
        ]
        for dataset in ("SMALL", "DD")
        for name, keys in {"default": {}, "raw score": RAW}.items()
    }
    columns = [f"{key} = {value:g}" for value in values]
    return Table(key, f"AUC in percent by {key} (the paper's Figure 5).", columns, rows, 3)


def _mean_auc(*outcomes: Outcome) -> float:
    return 100 * mean(outcome["summary"]["metrics"]["auc"] for outcome in outcomes)


def _with_sites(sites: dict[str, int]) -> list[str]:
    return [f"{dataset}, {count} sites" for dataset, count in sites.items()]


TABLES = [
    Table(
        "anomaly",
        "The default detector in percent, with class 0 normal. Published figures are for the best "
        "round on test, tuned for each set; their F1 has normal as the positive class and a "
        "threshold from the test labels. Ours is at a false-alarm rate of 5%.",
        ALL_SETS,
        {
            "AUC": row(ALL_SETS, {}),
            "AUC, published": PUBLISHED_AUC,
            "F1": row(ALL_SETS, {}, "f1"),
            "F1, published": PUBLISHED_F1,
            "Average precision": row(ALL_SETS, {}, "average_precision"),
            "Normal graphs flagged": row(ALL_SETS, {}, "false_alarms"),
        },
        headline=True,
    ),
    Table(
        "class-1",
        "The default detector in percent, with class 1 normal.",
        FLIPPED_SETS,
        {
            "AUC": row(FLIPPED_SETS, {"normal-class": 1}),
            "F1": row(FLIPPED_SETS, {"normal-class": 1}, "f1"),
        },
        headline=True,
    ),
    Table(
        "federating",
        "AUC in percent with many small sites.",
        [*_with_sites(MANY_SITES), "Mean", "Gain over `alone`"],
        {
            "`alone`": against(ALONE, ALONE, MANY_SITES),
            "default": against(ALONE, {}, MANY_SITES),
            "`detector.motifs=true`": against(ALONE, {"detector.motifs": True}, MANY_SITES),
            "`profile=shared`": against(ALONE, SHARED, MANY_SITES),
        },
        headline=True,
    ),
    Table(
        "domains",
        "AUC in percent with `profile=shared` and sites from different domains, several to a set.",
        [*_with_sites(MIXTURES), "Mean", "Gain over `fedavg`"],
        {
            f"`{strategy}`": against(
                SHARED | {"strategy": "fedavg"}, SHARED | {"strategy": strategy}, MIXTURES
            )
            for strategy in ("fedavg", "cluster")
        },
        headline=True,
    ),
    Table(
        "paper",
        "AUC in percent of the preset `fedcigar-paper`.",
        SINGLE_SETS,
        {
            "Best round on test, published": PUBLISHED_AUC[:4],
            "Best round on test": [
                Cell([{"dataset": s, **PAPER}], best_round) for s in SINGLE_SETS
            ],
            "Last round": row(SINGLE_SETS, PAPER),
            "Untrained": [
                Cell([{"dataset": s, **PAPER}], lambda outcome: 100 * outcome["history"][0]["auc"])
                for s in SINGLE_SETS
            ],
        },
        most_seeds=3,
    ),
    Table(
        "strategies",
        "AUC in percent by strategy.",
        COMPARED_SETS,
        {
            f"`{strategy}`": row(COMPARED_SETS, {"strategy": strategy})
            for strategy in ("cluster", "fedavg", "fedprox", "fedstar", "alone")
        },
        most_seeds=3,
    ),
    Table(
        "evidence",
        "AUC in percent by what the score is made of.",
        COMPARED_SETS,
        {
            "default": row(COMPARED_SETS, {}),
            "profile only": row(COMPARED_SETS, PROFILE),
            "reconstruction only": row(COMPARED_SETS, RECONSTRUCTION),
            "raw score (Eq. 6)": row(COMPARED_SETS, RAW),
            "graph size only": row(COMPARED_SETS, SIZE),
        },
        most_seeds=3,
    ),
    Table(
        "ablations",
        "AUC in percent under the paper's three ablations.",
        COMPARED_SETS,
        {
            f"{score}, {name}": row(COMPARED_SETS, {**evidence, **keys})
            for score, evidence in {"default": {}, "reconstruction only": RECONSTRUCTION}.items()
            for name, keys in {"complete": {}, **ABLATIONS}.items()
        },
        most_seeds=3,
    ),
    Table(
        "sites",
        "AUC in percent by the number of sites (the paper's Figure 6).",
        [f"{count} sites" for count in SITE_COUNTS],
        {
            f"{dataset}, {name}": [
                percent({"dataset": dataset, "sites": count, **keys}, "auc")
                if (dataset, count) != ("MUTAG", 20)
                else "no test graphs"
                for count in SITE_COUNTS
            ]
            for dataset in ("IMDB-BINARY", "MUTAG")
            for name, keys in {"default": {}, "`alone`": ALONE}.items()
        },
        most_seeds=3,
    ),
    sweep("alpha", [0, 0.25, 0.5, 0.75, 1]),
    sweep("beta", [0, 0.5, 2, 8]),
]
