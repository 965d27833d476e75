"""Declared sets of the kinds that users write. Only the plain assignment is a named set."""

import itertools

import numpy as np
from scipy import sparse

import polyproj as pp


def assignment(m, side_constraint=True):
    y = pp.binary((m, m))
    rules = [y.sum(0) == 1, y.sum(1) == 1]
    if side_constraint:
        prices = np.random.default_rng(0).integers(1, 10, (m, m))
        rules.append((prices * y).sum() <= 4 * m)
    return pp.Polytope(y, rules)


def tree_with_budget(n_labels=100, budget=10):
    y = pp.binary(n_labels)
    children = np.arange(1, n_labels)
    return pp.Polytope(y, [y[children] <= y[(children - 1) // 4], y.sum() <= budget])


def overlapping_groups(n_labels=50, n_groups=12):
    rng = np.random.default_rng(0)
    y = pp.binary(n_labels)
    groups = [rng.choice(n_labels, 10, replace=False) for _ in range(n_groups)]
    return pp.Polytope(y, [pp.between(1, y[group].sum(), 3) for group in groups])


def pairwise_orders(m=10):
    pairs = {pair: index for index, pair in enumerate(itertools.combinations(range(m), 2))}
    y = pp.binary(len(pairs))
    cycles = [
        y[pairs[a, b]] + y[pairs[b, c]] - y[pairs[a, c]]
        for a, b, c in itertools.combinations(range(m), 3)
    ]
    return pp.Polytope(y, [pp.between(0, cycle, 1) for cycle in cycles])


def grid_flow(side=8):
    nodes = np.arange(side * side).reshape(side, side)
    tails = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
    heads = np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])
    node = nodes.reshape(-1, 1)
    outflow = 1.0 * (node == tails) - (node == heads)
    supply = 1.0 * (nodes.ravel() == 0) - (nodes.ravel() == nodes.max())
    y = pp.binary(len(tails))
    return pp.Polytope(y, [outflow @ y == supply])


def king_moves(side):
    """Return the tails and the heads of the steps between neighbouring cells of a grid."""
    cells = np.indices((side, side)).reshape(2, -1)
    return np.nonzero(np.abs(cells[:, :, None] - cells[:, None]).max(axis=0) == 1)


def terrain_paths(side=12):
    """Declare the cells on a path from corner to corner. Its steps are auxiliary."""
    tails, heads = king_moves(side)
    cells = np.arange(side * side)
    y = pp.binary(len(cells))
    steps = pp.binary(len(tails))
    entering = sparse.csr_array(1.0 * (cells[:, None] == heads)) @ steps
    leaving = sparse.csr_array(1.0 * (cells[:, None] == tails)) @ steps
    is_first = 1.0 * (cells == 0)
    return pp.Polytope(
        y, [leaving - entering == is_first - is_first[::-1], y == entering + is_first]
    )


def survey(n_people):
    """Return each person's answers to four questions, and the totals that weights must reach."""
    rng = np.random.default_rng(0)
    answers = [rng.integers(n_choices, size=n_people) for n_choices in (2, 6, 10, 20)]
    effects = [rng.normal(0, 0.3, 20)[chosen] for chosen in answers]
    true_weights = np.exp(np.sum(effects, axis=0))
    return answers, [np.bincount(chosen, true_weights) for chosen in answers]


def raking(n_people=50_000):
    weights = pp.real(n_people, lower=0)
    rules = []
    for chosen, totals in zip(*survey(n_people), strict=True):
        members = sparse.csr_array((np.ones(n_people), (chosen, np.arange(n_people))))
        rules.append(members @ weights == totals)
    return pp.Polytope(weights, rules)


def dense_rows(n_entries=50, n_rows=40):
    rng = np.random.default_rng(0)
    u = pp.real(n_entries, -1, 1)
    return pp.Polytope(u, [rng.normal(size=(n_rows, n_entries)) @ u <= rng.uniform(0.5, 2, n_rows)])


def few_auxiliaries(n_labels=30, with_auxiliary=True):
    """Any of the first four labels needs the last, which one auxiliary variable can say."""
    y = pp.binary(n_labels)
    budget = y.sum() <= n_labels // 4
    if not with_auxiliary:
        return pp.Polytope(y, [y[:4] <= y[-1], budget])
    z = pp.binary(())
    return pp.Polytope(y, [y[:4] <= z, z <= y[-1], budget])


def conjunction(with_auxiliary=True):
    """Labels 0 and 1 together need label 2."""
    y = pp.binary(10)
    if not with_auxiliary:
        return pp.Polytope(y, [y[0] + y[1] - 1 <= y[2], y.sum() <= 4])
    z = pp.binary(())
    return pp.Polytope(y, [z <= y[0], z <= y[1], z >= y[0] + y[1] - 1, z <= y[2], y.sum() <= 4])


def logic_rules(n_labels=30, n_rules=12):
    """Each rule says that (a and b) or (c and d) holds wherever e does."""
    rng = np.random.default_rng(0)
    a, b, c, d, e = np.transpose([rng.choice(n_labels, 5, replace=False) for _ in range(n_rules)])
    y, both = pp.binary(n_labels), pp.binary((2, n_rules))
    first, second = y[np.stack([a, c])], y[np.stack([b, d])]
    conjunctions = [both <= first, both <= second, both >= first + second - 1]
    return pp.Polytope(y, [conjunctions, y[e] <= both.sum(axis=0)])


def total_variation(length=30, radius=2):
    u, jump = pp.real(length, 0, 1), pp.real(length - 1)
    return pp.Polytope(u, [pp.between(-jump, u[1:] - u[:-1], jump), jump.sum() <= radius])


def automaton_flow(length=12, n_tags=3):
    """No tag follows itself; the flow through the transitions is auxiliary."""
    y, flow = pp.binary((length, n_tags)), pp.real((length - 1, n_tags, n_tags), 0, 1)
    tags = np.arange(n_tags)
    ties = [flow.sum(axis=2) == y[:-1], flow.sum(axis=1) == y[1:]]
    return pp.Polytope(y, [ties, y[0].sum() == 1, flow[:, tags, tags] == 0])


WITH_AUXILIARY = {
    "logic rules": logic_rules,
    "total variation": total_variation,
    "automaton's flow": automaton_flow,
}
WORKLOADS = {
    "assignment 6x6": lambda: assignment(6, side_constraint=False),
    "assignment 6x6, priced": lambda: assignment(6),
    "assignment 20x20, priced": lambda: assignment(20),
    "tree of 100, budget": tree_with_budget,
    "50 labels, 12 groups": overlapping_groups,
    "pairwise orders of 10": pairwise_orders,
    "grid flow 8x8": grid_flow,
    "40 dense rows on 50": dense_rows,
}
