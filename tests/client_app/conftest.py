import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def banks(tmp_path):
    """Write folders that each hold a part of one ring of accounts, with these site.yaml texts."""

    def write(*site_files, accounts=240):
        random, sites = np.random.default_rng(0), len(site_files)
        amount = random.normal(size=accounts)
        nodes = pd.DataFrame({"node": range(accounts), "amount": amount, "label": amount > 0})
        nodes["split"] = random.choice(["train", "val", "test"], accounts)
        edges = pd.DataFrame({"source": nodes.node, "target": (nodes.node + 1) % accounts})
        folders = [tmp_path / f"bank-{index}" for index in range(sites)]
        for index, (folder, text) in enumerate(zip(folders, site_files, strict=True)):
            folder.mkdir(exist_ok=True)
            (folder / "site.yaml").write_text(text)
            nodes[index::sites].to_csv(folder / "nodes.csv", index=False)
            edges[(edges % sites == index).any(axis=1)].to_csv(folder / "edges.csv", index=False)
        return folders

    return write
