"""Whole models, each in a few lines, against brute force."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import polyproj as pp
from tests.dsl.support import corners


def assert_outputs(declared, expected):
    """Compare the list of outputs, and the best for some scores."""
    expected = np.reshape(expected, (len(expected), -1)).astype(int)
    found = pp.list_outputs(declared).reshape(-1, declared.size)
    assert sorted(found.tolist()) == sorted(expected.tolist())
    scores = np.random.default_rng(0).normal(size=(5, declared.size))
    best = pp.argmax(declared, scores.reshape(5, *declared.shape)).reshape(5, -1)
    assert_allclose((best * scores).sum(1), (scores @ expected.T).max(1))


def test_sudoku():
    y = pp.binary((4, 4, 4))
    boxes = y.reshape(2, 2, 2, 2, 4).sum(axis=(1, 3))
    sudoku = pp.Polytope(y, [[y.sum(axis) == 1 for axis in range(3)], boxes == 1])

    rows = np.array(list(itertools.permutations(range(4))), np.int8)
    grids = rows[np.indices([24] * 4).reshape(4, -1).T]
    for lines in (lambda g: g.swapaxes(1, 2), lambda g: g.reshape(-1, 2, 2, 2, 2).swapaxes(2, 3)):
        grids = grids[(np.sort(lines(grids).reshape(-1, 4, 4)) == range(4)).all(axis=(1, 2))]
    assert len(grids) == 288
    assert_outputs(sudoku, np.eye(4)[grids])


def test_colouring_a_graph():
    graph = nx.grid_2d_graph(2, 3)
    y = pp.binary((graph.nodes, ["red", "green", "blue"]))
    differ = [~(y.loc[a, :] & y.loc[b, :]) for a, b in graph.edges]
    colourings = pp.Polytope(y, [y.sum(axis=1) == 1, differ])

    every = (dict(zip(graph, colours, strict=True)) for colours in corners(6, range(3)))
    proper = [[*c.values()] for c in every if all(c[a] != c[b] for a, b in graph.edges)]
    assert_outputs(colourings, np.eye(3)[proper])


def test_a_pairwise_markov_field():
    first, second = [0, 1, 2, 0], [1, 2, 0, 3]
    x, z = pp.binary((4, 3)), pp.binary((4, 3, 3))
    rules = [x.sum(1) == 1, z.sum(2) == x[first], z.sum(1) == x[second]]
    field = pp.Polytope({"node": x, "edge": z}, rules)

    nodes = np.eye(3)[corners(4, range(3))]
    edges = nodes[:, first, :, None] * nodes[:, second, None, :]
    assert_outputs(field, field.join({"node": nodes, "edge": edges}))


def test_a_roster_by_dates():
    days = pd.date_range("2026-03-05", periods=4)
    works = pp.binary((["ann", "bo", "cy"], days))
    rules = {
        "cover": works.sum(axis=0) == pd.Series([1, 1, 2, 2], days[::-1]),
        "a whole weekend": pp.iff(works.loc[:, "2026-03-07"], works.loc[:, "2026-03-08"]),
        "away": ~works.loc["ann", "2026-03-06"],
    }

    v = corners(12).reshape(-1, 3, 4)
    fits = (v.sum(1) == [2, 2, 1, 1]).all(1) & (v[..., 2] == v[..., 3]).all(1) & (v[:, 0, 1] == 0)
    assert_outputs(pp.Polytope(works, rules), v[fits])


def test_tags_that_follow_an_automaton():
    y = pp.binary((5, ["O", "B", "I"]))
    moves = {("out", "O"): "out", ("out", "B"): "open", ("open", "I"): "in", ("in", "I"): "in"}
    moves |= {("in", "O"): "out", ("in", "B"): "open"}
    chunks = pp.Polytope(y, pp.automaton(y, moves, "out", ["out", "in"]))

    words = {"O" + "".join("OBI"[tag] for tag in tags) + "O": tags for tags in corners(5, range(3))}
    valid = [x for word, x in words.items() if not any(bad in word for bad in ("OI", "BO", "BB"))]
    assert_outputs(chunks, np.eye(3)[valid])


def test_road_scenes(data_folder, rng):
    scenes = pp.read(path := data_folder / "logic" / "road_r.cnf")

    lines = [line.split() for line in path.read_text().splitlines() if line[:1] not in "cp"]
    clauses = [np.array(line[:-1], int) for line in lines]
    near = pp.argmax(scenes, rng.normal(size=(20, 41)))[:, None] ^ np.eye(42, 41, dtype=int)
    holds = np.all([(near[..., abs(x) - 1] == (x > 0)).any(axis=-1) for x in clauses], axis=0)
    assert holds[:, 41].all()
    assert (pp.is_output(scenes, near) == holds).all()
    assert pp.count(scenes) == 4_985_868  # As the package dd counts them.
