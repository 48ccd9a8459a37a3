"""Sites agree on columns, classes and scales without showing each other a value."""

import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array

from fedcore.data import scaling
from fedcore.data.encoding import buckets
from fedcore.data.forms import Categories, Features, GraphPart, GraphSet, NamedSparse, Split
from fedcore.data.schema import Outline, Schema, agree, describe_difference
from fedcore.errors import SchemaError


def features(sparse=None, **columns):
    found = Features(len(next(iter(columns.values()))), sparse=sparse)
    for name, values in columns.items():
        if isinstance(values[0], str):
            distinct, codes = np.unique(values, return_inverse=True)
            found.categorical[name] = Categories(codes, distinct.astype(object))
        else:
            found.numeric[name] = np.array(values, dtype=float)
    return found


def site(split=Split.TRAIN, **columns):
    """One graph for each row."""
    found = features(**columns)
    ids, none = np.arange(found.nodes), np.zeros(found.nodes, int)
    return GraphSet(ids, ids, np.arange(len(ids) + 1), np.empty((2, 0)), found, none + split, none)


def schemas(*sites):
    outlines = [Outline.model_validate_json(Outline.of(data).model_dump_json()) for data in sites]
    return [agree(own, outlines) for own in outlines]


def scaled(*sites):
    schema = schemas(*sites)[0]
    magnitudes = [scaling.magnitudes(schema, data) for data in sites]
    moments = [scaling.moments(schema, data, sum(magnitudes)) for data in sites]
    assert np.abs(np.concatenate(magnitudes + moments)).max() <= 2**scaling.TERM_BITS
    agreed = scaling.scaled(schema, sum(magnitudes), sum(moments))
    assert agreed.fingerprint == schema.fingerprint
    return Schema.model_validate_json(agreed.model_dump_json())


def test_a_value_means_the_same_at_every_site_and_a_new_one_is_encoded():
    a = site(element=["C", "N", "O"], ring=[0, 1, 0])
    b = site(ring=[0, 0, 0], element=["O", "Cl", "C"])
    schema, other = schemas(a, b)
    assert schema.fingerprint == other.fingerprint
    at_a, at_b, new = (
        schema.encode(found).discrete.toarray()
        for found in (a.features, b.features, features(element=["Xe"], ring=[0]))
    )
    assert (at_a[[0, 2]] == at_b[[2, 0]]).all()
    assert np.linalg.matrix_rank(np.vstack([at_a, at_b, new])) == 5
    assert at_a.shape[1] == schema.width


def test_an_outline_shows_no_value():
    sparse = NamedSparse(csr_array(np.eye(2)), np.array(["secret", "word"], object))
    text = Outline.of(site(sparse=sparse, kind=["hidden", "kept"], x=[4711, 2])).model_dump_json()
    assert not any(value in text for value in ("secret", "word", "hidden", "kept", "4711"))


def test_buckets_never_change_since_saved_models_depend_on_them():
    assert buckets(np.array(["C", "Cl"], object), 32, "element").indices.tolist() == [
        17,
        21,
        29,
        2,
        11,
        29,
    ]


def test_thousands_of_sparse_names_stay_distinguishable_in_a_modest_width():
    names = np.arange(4714).astype(str).astype(object)
    sparse = NamedSparse(csr_array((np.ones(4714), (np.arange(4714),) * 2)), names)
    data = site(sparse=sparse, blank=[np.nan] * 4714)
    rows = schemas(data)[0].encode(data.features).discrete
    assert rows.shape[1] == 8192
    assert len(np.unique(rows.indices.reshape(4714, 3), axis=0)) == 4714


def test_flags_and_counts_stay_exact_and_large_sparse_values_are_tamed():
    sparse = NamedSparse(csr_array([[7], [1e300], [0]]), np.array(["w"], object))
    data = site(sparse=sparse, flag=[0, 0, 1])
    discrete, continuous = schemas(data)[0].encode(data.features)
    assert continuous.shape == (3, 0)
    assert (discrete[[0]].data.tolist(), discrete[[2]].data.tolist()) == ([7, 7, 7], [1])
    assert 16 < discrete.max() < 1000


def test_a_blank_column_takes_the_kind_it_has_elsewhere():
    sites = site(x=["a", "b"], y=[0, 1]), site(x=[np.nan], y=[2.5]), site(x=["c"], y=[np.nan])
    found = [schema for order in itertools.permutations(sites) for schema in schemas(*order)]
    assert all(schema == found[0] for schema in found)
    assert (found[0].numeric, found[0].named("categorical")) == (["y"], ["x"])
    assert found[0].encode(sites[1].features).discrete.nnz == 0


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (site(x=["a"]), "'x' are categorical only at the other site"),
        (site(x=[1.5], y=[2]), "Only the other site has the columns 'y'"),
    ],
)
def test_a_site_with_other_columns_gets_its_own_schema_and_the_cause(odd, cause):
    a, b = site(x=[1.5]), site(x=[0, 1])
    first, second, third = schemas(a, b, odd)
    assert first.fingerprint == second.fingerprint != third.fingerprint
    assert cause in describe_difference(Outline.of(a), Outline.of(odd))
    assert describe_difference(Outline.of(a), Outline.of(b)) == ""


def test_classes_are_those_that_any_site_learns_from():
    def part(*classes):
        ids = np.arange(len(classes) + 1)
        labels = Categories(ids, np.array([*classes, "only tested"], object))
        split = np.array([Split.TRAIN] * len(classes) + [Split.TEST])
        return GraphPart(ids, ids, ids[:0], np.empty((2, 0)), Features(len(ids)), split, labels)

    assert [s.classes for s in schemas(part("b"), part(), part("a"))] == [["a", "b"]] * 3
    with pytest.raises(SchemaError, match="only the class 'a'"):
        schemas(part("a"), part("a"), part())
    with pytest.raises(SchemaError, match="spell one class as 'Fraud', 'fraud'"):
        schemas(part("fraud", "ok"), part("Fraud", "ok"))


@pytest.mark.parametrize(
    ("offset", "unit"), [(0, 1e9), (0, 1e-9), (1.7e9, 3), (-1.7e18, 1e9), (0, 1e300), (0, 1e-300)]
)
def test_any_magnitude_is_standardised_over_all_sites(offset, unit):
    rng = np.random.default_rng(100)
    draws = [rng.normal(shift, 1, size) for shift, size in [(0, 300), (1, 40), (-2, 1)]]
    sites = [site(x=offset + unit * draw) for draw in draws]
    schema = scaled(*sites)
    x = np.concatenate([schema.encode(data.features).continuous[:, 0] for data in sites])
    assert (x.mean(), x.std()) == pytest.approx((0, 1), abs=1e-4)
    assert np.corrcoef(x, np.concatenate(draws))[0, 1] > 0.99
    pooled = scaled(site(x=offset + unit * np.concatenate(draws)))
    assert schema.scales["x"] == pytest.approx(pooled.scales["x"], rel=1e-6)


def test_blanks_constants_and_outliers_stay_finite():
    schema = scaled(site(c=[0.1] * 7, x=[1e-9, 2e-9, np.nan] + [3e-9] * 4))
    found = schema.encode(features(c=[0.1, 5, 0.1], x=[np.nan, 1e308, -np.inf])).continuous
    assert found[0] == pytest.approx([0, 0], abs=1e-9)
    assert found[1, 0] > 1
    assert 16 < found[1, 1] < 100
    assert -100 < found[2, 1] < -16


def test_one_huge_training_value_does_not_flatten_the_rest():
    data = site(x=[*np.random.default_rng(100).lognormal(size=2000), 1e15])
    assert scaled(data).encode(data.features).continuous[:-1].std() > 0.3


def test_only_training_graphs_set_the_scale():
    mixed = site(x=[2, 3, 1e6], split=np.array([Split.TRAIN, Split.TRAIN, Split.TEST]))
    assert scaled(mixed).scales == scaled(site(x=[2, 3])).scales
