import itertools
import math
from collections import Counter
from fractions import Fraction

import pytest
import torch

from good_plugins.functional import top_ratio
from good_plugins.functional.editing import candidate_table, draw_log_probability, draw_without_replacement, flip_edges
from tests.helpers import awkward_edges


@pytest.mark.parametrize("ratio", ["0.1", "0.3", "0.5", "0.7", "1"])
def test_top_ratio_per_group_with_ties_and_empty_groups(ratio, device):
    sizes = [10, 0, 1, 1000, 3, 0, 30]
    group = torch.repeat_interleave(torch.tensor(sizes))[torch.randperm(sum(sizes))]
    score, expected = torch.randint(5, group.shape).float(), []
    for number, size in enumerate(sizes):
        members = sorted((group == number).nonzero().view(-1).tolist(), key=lambda i: -score[i])
        expected += members[: math.ceil(Fraction(ratio) * size)]
    for noise, tolerance in ((0, 0), (1e-6, 1e-4)):
        kept = top_ratio(
            (score + noise * torch.randn(len(score))).to(device), group.to(device), float(ratio), tolerance
        )
        assert kept.nonzero().view(-1).tolist() == sorted(expected)


@pytest.mark.parametrize(
    "scaled",
    [
        lambda score: score.softmax(0),
        lambda score: (20 * score).softmax(0),
        lambda score: score * 1e-20,
        lambda score: score * 1e20,
        lambda score: 1000 + score / 100,
        lambda score: score.masked_fill(score < -0.5, -torch.inf),
        lambda score: score.masked_fill(score > 1, torch.inf),
        lambda score: (100 * score).long(),
        lambda score: score.half(),
    ],
)
def test_top_ratio_keeps_no_score_below_a_dropped_one(scaled):
    score = scaled(torch.randn(2000))
    kept = top_ratio(score, torch.full((2000,), 10**15), 0.5)
    assert kept.sum() == 1000
    assert score[kept].min() >= score[~kept].max()


def test_ties_within_a_tolerance_do_not_chain_and_nan_comes_last():
    score = torch.arange(1000) * 1e-6
    kept = top_ratio(score, torch.zeros(1000, dtype=torch.int32), 0.5, tolerance=1e-5)
    assert score[~kept].max() - score[kept].min() < 2.1e-5
    assert top_ratio(torch.tensor([torch.nan, -5.0]), torch.tensor([0, 0]), 0.5).tolist() == [False, True]


def test_top_ratio_of_nothing():
    assert top_ratio(torch.empty(0), torch.empty(0, dtype=torch.long), 0.5).shape == (0,)


@pytest.mark.parametrize("draws", [1, 3, 4])
def test_draws_and_their_log_probability_against_enumeration(draws, device):
    mass = [0.1, 0.2, 0.3, 0.4]
    orders = list(itertools.permutations(range(4), draws))
    expected = [math.prod(mass[c] / (1 - sum(mass[b] for b in o[:t])) for t, c in enumerate(o)) for o in orders]
    row = torch.tensor([mass], device=device)
    ours = draw_log_probability(row.expand(len(orders), -1), torch.tensor(orders, device=device)).exp()
    assert ours.tolist() == pytest.approx(expected, rel=1e-5)
    seen = Counter(map(tuple, draw_without_replacement(row.expand(50_000, -1), draws).tolist()))
    assert set(seen) == set(orders)
    assert [seen[order] / 50_000 for order in orders] == pytest.approx(expected, abs=0.007)


def test_flipping_is_exclusive_or(device):
    edges, flips = awkward_edges(12, 40).to(device), torch.randint(12, (3, 2, 30)).to(device)
    for own, edited in zip(flips, flip_edges(edges, flips, 12), strict=True):
        stored, flipped, result = ([*map(tuple, index.T.tolist())] for index in (edges, own, edited))
        assert {*stored} & {*flipped}
        assert sorted(result) == sorted({*stored} ^ {*flipped})


def test_candidates_are_distinct_and_begin_with_neighbours(device):
    edges = awkward_edges(40, 150)
    for node, row in enumerate(candidate_table(edges.to(device), 40, 8).tolist()):
        neighbours = set(edges[0, edges[1] == node].tolist())
        assert len(set(row)) == 8
        assert set(row[: min(4, len(neighbours))]) <= neighbours
