"""`task=nodes` under `epsilon`: the sites fit one noised model together, and then go on alone."""

import numpy as np
from scipy.sparse import csr_array

from client_app.accountant import Accountant
from client_app.federation import Federation
from client_app.job import Site
from fedcore.arrays import FloatArray
from fedcore.data.forms import GraphPart, Split
from fedcore.data.layout import numbers_in
from fedcore.data.schema import Schema
from fedcore.nodes.private import PrivateLinear
from fedcore.releases import NOISY_HISTOGRAMS


def private_learner(
    site: Site[GraphPart], federation: Federation, accountant: Accountant
) -> PrivateLinear:
    """Validation labels teach too: which nodes validate may depend on other nodes' labels."""
    data, classes, sites = site.data, site.schema.classes, federation.request.group.size
    indices = [classes.index(name) if name in classes else -1 for name in data.labels.values]
    labels = np.array([*indices, -1])[data.labels.codes]
    labels[~np.isin(data.split, [Split.TRAIN, Split.VAL])] = -1
    noise = accountant.own_deviation(NOISY_HISTOGRAMS, sites) * sites**0.5
    return PrivateLinear(*own_rows(data, site.schema), labels, len(classes), noise)


def own_rows(data: GraphPart, schema: Schema) -> tuple[csr_array, FloatArray]:
    """Return discrete columns and unscaled numbers, none of which reflects another node's row."""
    own = len(data.node_ids)
    numbers = [numbers_in(data.features, name) for name in schema.numeric]
    numbers.append(np.bincount(data.edge_index[0], minlength=own)[:own].astype(float))
    return schema.encode(data.features).discrete, np.column_stack(numbers)
