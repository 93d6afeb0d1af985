import numpy as np
import pytest

from distgraph.sampling.features import Features
from distgraph.sampling.neighbours import Links
from distgraph.sampling.scales import (
    FEWEST_PER_CURRENCY,
    VALUES_PER_CATEGORY,
    Scales,
    currency_of,
    fit_scales,
)
from distgraph.store.index import SENT
from graphs import store_of


def encoded(folder, train_end, data=None, **columns):
    """Return the scales, and every event's numbers and one-hot columns as a model gets them."""
    count = len(next(iter(columns.values())))
    store = store_of(folder, [(0, 1, time) for time in range(count)], data, **columns)
    fitted = fit_scales(
        store.index, train_end, store.node_features, 1.0, currency_of(store.manifest)
    )
    scales = Scales.model_validate_json(fitted.model_dump_json())
    links = Links(*[np.arange(count) * 4 + SENT] * len(Links._fields))
    edges = Features(scales, store.node_features).edges(store.index, links)
    return scales, edges.values[:, 2:], edges.categories


def standard(amounts, fitted_on):
    logs = np.log1p(fitted_on)
    return (np.log1p(amounts) - logs.mean()) / logs.std()


@pytest.mark.parametrize(("column", "data"), [("ccy", {}), ("Währung", {"currency": 5})])
def test_amounts_are_scaled_within_their_currency(tmp_path, column, data):
    amount = np.random.default_rng(0).lognormal(0, 1, 120) * np.tile([50, 7000, 0.01], 40)
    columns = {"amount": amount, "type": ["card"] * 120, column: ["EUR", "JPY", "BTC"] * 40}
    _, values, _ = encoded(tmp_path, 90, data, **columns)
    for own in range(3):
        expected = standard(amount[own::3], amount[own:90:3])
        np.testing.assert_allclose(values[own::3, 0], expected, atol=1e-4)


def test_a_rare_blank_or_later_currency_is_scaled_like_all_training_amounts(tmp_path):
    currency = ["CHF", *["EUR"] * FEWEST_PER_CURRENCY, None, "NEW"]
    amount = np.arange(1.0, len(currency) + 1)
    _, values, _ = encoded(tmp_path, len(amount) - 1, amount=amount, currency=currency)
    others = [0, -2, -1]
    np.testing.assert_allclose(values[others, 0], standard(amount[others], amount[:-1]), atol=1e-4)


def test_later_amounts_and_currencies_change_no_scaler(tmp_path):
    early, currency = list(range(60)), ["EUR", "JPY"] * 30
    first, second = (
        encoded(tmp_path, 60, amount=early + [late] * 30, currency=currency + [name] * 30)[0]
        for late, name in ((5, "EUR"), (5000, "NEW"))
    )
    assert first == second
    assert len(first.by_currency) == 2


def test_a_vocabulary_holds_the_commonest_training_values_and_any_other_is_no_column(tmp_path):
    common = [f"kind{number}" for number in range(VALUES_PER_CATEGORY)]
    kinds = ["rare", *common, *common, "late", "late", "late"]
    scales, _, columns = encoded(tmp_path, len(kinds) - 3, type=kinds)
    assert scales.one_hot_width == VALUES_PER_CATEGORY
    assert columns[:, 0].tolist() == [0, *[*range(1, VALUES_PER_CATEGORY + 1)] * 2, 0, 0, 0]
