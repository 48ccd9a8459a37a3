import numpy as np
import pandas as pd

import trellis


def test_check_names_only_the_columns_that_give_the_label_away(tmp_path):
    rng = np.random.default_rng(0)
    fraud = np.arange(1000) < 80
    nodes = {
        "node": np.arange(1000),
        "label": np.where(fraud, "fraud", "fine"),
        "closed_on": np.where(fraud & (rng.random(1000) < 0.6), rng.integers(90, size=1000), -1),
        "desk": np.where(fraud, "cases", rng.choice(["north", "south"], 1000)),
        "risk": fraud * 2 + rng.normal(size=1000),  # strong, and honest
    }
    edges = pd.DataFrame({"source": np.arange(1000), "target": np.arange(1000) // 2 * 2 ^ 1})
    edges["reported"], edges["amount"] = 1 * fraud, rng.lognormal(size=1000)
    pd.DataFrame(nodes).to_csv(tmp_path / "nodes.csv", index=False)
    edges.to_csv(tmp_path / "transactions.csv", index=False)

    def named():
        text = " ".join(trellis.check(tmp_path).split()).replace("'", "").replace("`", "")
        return [name for name in [*nodes, *edges] if f"{name} gives the label away" in text]

    assert named() == ["closed_on", "desk", "reported"]
    (tmp_path / "site.yaml").write_text("ignore: [closed_on, reported]")
    assert named() == ["desk"]
