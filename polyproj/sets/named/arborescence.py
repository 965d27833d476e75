"""The hull of the dependency trees of a sentence."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from polyproj.core.arrays import Bools, Floats, Ints, as_batch, read_only
from polyproj.core.chunks import run_chunks, run_iterative, small_chunks
from polyproj.core.errors import InfeasibleError, InputError, SolverError, reporting_examples
from polyproj.core.examples import put
from polyproj.dsl.declaration import Declaration
from polyproj.dsl.variables import Variable, binary, real
from polyproj.sets.base import Traits
from polyproj.sets.naming import read_count, read_flag
from polyproj.sets.outputs import is_output
from polyproj.sets.recurrence import Recurrence, Rules, require_few_edges
from polyproj.sets.registry import (
    register_argmax,
    register_marginals,
    register_own,
    register_projection,
    register_vjp,
)
from polyproj.solvers import special
from polyproj.solvers.forest.direct import Edges, node_arrays, splits
from polyproj.solvers.forest.gibbs import Gibbs
from polyproj.solvers.forest.graph import END, Forest
from polyproj.solvers.forest.unfolding import Choices, by_choices
from polyproj.solvers.problem import DEFAULT_TOL
from polyproj.solvers.separation import Cuts, OnDemand

_MOST_UNFOLDED = 9  # Words. Beyond it, a forest is too large.


class ProjectiveArborescence:
    """What the registry knows projective trees as: no algorithm for crossing arcs serves them."""


class Arborescence(Recurrence):
    """Dependency trees, as 0/1 matrices ``[head, word]``; the diagonal marks children of the root.

    The set is the exact hull of the trees. Where arcs may cross, `argmax` is Chu-Liu-Edmonds,
    `CRFLoss` uses the matrix-tree theorem, and `project` adds the violated cuts one by one.
    Projective trees are Eisner's recurrence. The default target loss counts each wrong head twice.
    Written out, as for `subject_to`, the constraints take about n³ auxiliary variables.

    Parameters
    ----------
    n_words : int
    single_root : bool
        Whether the root has exactly one child.
    projective : bool
        Whether no two arcs may cross, with the root drawn before the first word.

    Examples
    --------
    >>> import polyproj as pp
    >>> trees = pp.Arborescence(3, single_root=True)
    >>> scores = [[0.0, 5.0, 0.0], [4.0, 2.0, 1.0], [0.0, 0.0, 0.0]]
    >>> trees.to_heads(pp.argmax(trees, scores))
    array([2, 0, 2])
    >>> trees.from_heads([0, 1, 1])
    array([[1, 1, 1],
           [0, 0, 0],
           [0, 0, 0]])
    """

    traits = Traits(integer=True, nonnegative=True, own_hull=True)

    def __init__(
        self, n_words: int, *, single_root: bool = False, projective: bool = False
    ) -> None:
        self.n_words = read_count(n_words, "n_words")
        self.single_root = read_flag(single_root, "single_root")
        self.projective = read_flag(projective, "projective")
        self._is_recurrence = self.projective
        self._has_formulas = not self.projective
        arguments = {"n_words": self.n_words, "single_root": self.single_root}
        if self.projective:
            self._rules = Rules(_projective_edges, (self.n_words,), (self.single_root,))
            arguments["projective"] = True
        super().__init__((self.n_words,) * 2, **arguments)

    @property
    def _kind(self) -> type:
        if self.projective and type(self) is Arborescence:
            return ProjectiveArborescence
        return type(self)

    def from_heads(self, heads: ArrayLike) -> NDArray[Any]:
        """Encode heads of shape (..., n_words). As in CoNLL, words count from 1; 0 is the root.

        A head of None or NaN is unobserved, and that word's column is NaN.
        """
        batch = as_batch(heads, (self.n_words,), "heads", allow="anything")
        words = np.arange(self.n_words)
        unobserved = np.isnan(batch.rows)
        known = np.isin(batch.rows, np.arange(self.n_words + 1)) & (batch.rows != words + 1)
        known |= unobserved
        if not known.all():
            example, word = np.argwhere(~known)[0]
            raise InputError(
                f"word {word + 1} cannot have the head {batch.rows[example, word]:g}: give another "
                f"word from 1 to {self.n_words}, or 0 for the root",
                row=batch.position(int(example)),
            )
        rows = np.where(batch.rows == 0, words, batch.rows - 1)
        encoded = (rows[:, None, :] == words[:, None]).astype(np.int64)
        if unobserved.any():
            encoded = np.where(unobserved[:, None, :], np.nan, encoded)
        return np.reshape(encoded, batch.batch_shape + self.shape)

    def to_heads(self, outputs: ArrayLike) -> Ints:
        """Return the heads of trees, in shape (..., n_words), as `from_heads` takes them."""
        batch = as_batch(outputs, self.shape, "outputs")
        if not self.n_words:
            return np.zeros((*batch.batch_shape, 0), np.int64)
        valid = is_output(self, batch.rows)
        if not valid.all():
            raise InputError(
                "outputs must encode trees: for marginals, call decode first",
                row=batch.position(int(valid.argmin())),
            )
        rows = batch.rows.reshape(-1, *self.shape).argmax(axis=1)
        heads = np.where(rows == np.arange(self.n_words), 0, rows + 1)
        return heads.reshape(*batch.batch_shape, self.n_words)

    def _constraints(self, y: Variable) -> dict[str, Any]:
        """Send a unit of flow from the root to each word, in place of 2ⁿ cuts."""
        if self.projective:
            return super()._constraints(y)
        n = self.n_words
        words = np.arange(self.n_words)
        flows = real((n, n, n), 0, 1)  # [destination, head, word]
        leaving = flows.sum(axis=2) - flows[:, words, words]
        rules = {
            "each word has one head": y.sum(axis=0) == 1,
            "each word is reached from the root": flows.sum(axis=1) - leaving == np.eye(n),
            "the way to a word follows the arcs": flows <= y,
        }
        if self.single_root:
            rules["the root has one child"] = y[words, words].sum() == 1
        return rules

    def _fault_of(self, point: Floats) -> str:
        arcs = point.reshape(self.shape)
        n_heads = arcs.sum(axis=0)
        if (arcs < 0).any():
            return "it has a negative entry"
        if not np.allclose(n_heads, 1):
            word = int(np.abs(n_heads - 1).argmax())
            return f"word {word + 1} has {n_heads[word]:g} heads, where the diagonal is the root"
        if self.single_root and not np.isclose(np.trace(arcs), 1) and np.trace(arcs) > 0:
            return f"the root has {np.trace(arcs):g} children, but single_root allows one"
        if not np.isin(arcs, (0, 1)).all():
            return "it is no average of trees"
        return _fault_of_heads(arcs.argmax(axis=0))

    def _check_masks(self, scores: Floats, examples: Any) -> None:
        for example in examples:
            allowed = scores[example].reshape(self.shape) > -np.inf
            fault = _fault_of_arcs(allowed, self.single_root)
            if fault:
                message = f"the mask leaves no tree: {fault}, where the diagonal is the root"
                raise InfeasibleError(f"{message}; mask fewer entries", row=int(example))

    def _violation(self, points: Floats) -> Floats:
        arcs = points.reshape(-1, *self.shape)
        shortfalls = np.empty(len(points))
        special.arborescence.shortfalls(read_only(arcs.mT), shortfalls)
        extra_roots = np.zeros(len(points))
        if self.single_root:
            extra_roots = np.trace(arcs, axis1=1, axis2=2) - 1
        head_errors = np.abs(arcs.sum(axis=1) - 1).max(axis=1)
        negatives = -points.min(axis=1)
        return np.asarray(np.max([shortfalls, head_errors, negatives, extra_roots], axis=0))

    def _are_outputs(self, points: Floats) -> Bools:
        is_binary = ((points == 0) | (points == 1)).all(axis=1)
        # Any other point is replaced by zeros, which are no tree.
        return np.asarray(self._violation(np.where(is_binary[:, None], points, 0.0)) == 0)


def _fault_of_arcs(allowed: Bools, single_root: bool) -> str | None:
    """Say why no tree is made of the allowed arcs, whether they cross or not."""
    reaches = np.isfinite(shortest_path(sparse.csr_array(allowed), unweighted=True))
    from_children = reaches[allowed.diagonal()]
    is_reached = from_children.any(axis=0)
    if not is_reached.all():
        return f"no arcs lead from the root to word {is_reached.argmin() + 1}"
    if single_root and not from_children.all(axis=1).any():
        return "no one child of the root leads to all words"
    return None


def _fault_of_heads(heads: Ints) -> str:
    """Name a cycle, or else two arcs that cross. A child of the root is its own head here."""
    words = np.arange(len(heads))
    tops = words
    for _ in words:
        tops = heads[tops]
    on_cycles = tops[heads[tops] != tops]
    if len(on_cycles):
        cycle = [int(on_cycles[0])]
        while heads[cycle[-1]] != cycle[0]:
            cycle.append(int(heads[cycle[-1]]))
        return f"the words {[word + 1 for word in cycle]}, counted from 1, form a cycle"
    ends = np.where(heads == words, -1, heads), words
    lefts = np.minimum(*ends)
    rights = np.maximum(*ends)
    crosses = (lefts[:, None] < lefts) & (lefts < rights[:, None]) & (rights[:, None] < rights)
    one, other = np.unravel_index(crosses.argmax(), crosses.shape)
    return f"the arcs into the words {one + 1} and {other + 1}, counted from 1, cross"


def _projective_edges(n: int, single_root: bool) -> tuple[list[Edges], Ints]:
    """Return Eisner's recurrence, in which a word's two sides are built apart.

    side[h, e]    word h heads all the words from it to e, on either side
    facing[i, j]  a right side of i meets a left side of j
    arc[h, m]     the same, with the arc from h to m
    opened[r]     whole trees, and then r as a child of the root, with its left side
    trees[j]      whole trees over the first j words
    """
    require_few_edges(3 * math.comb(n + 1, 3), f"projective trees over {n} words")
    side, facing, arc, opened, trees = node_arrays((n, n), (n, n), (n, n), (n,), (n + 1,))
    np.fill_diagonal(side, END)
    trees[0] = END
    entries = np.arange(n * n).reshape(n, n)
    i, k, j = splits(n)
    first, last = np.triu_indices(n)
    if single_root:  # The root's only subtree begins at the first word.
        begin = np.zeros(n, int)
        child = np.arange(n)
    else:
        begin = first
        child = last
    families = [
        Edges(facing[i, j], left=side[i, k], right=side[j, k + 1]),
        Edges(arc, entries, left=np.minimum(facing, facing.T)),
        Edges(side[i, j], left=arc[i, k + 1], right=side[k + 1, j]),
        Edges(side[j, i], left=arc[j, k], right=side[k, i]),
        Edges(opened[child], entries[child, child], left=trees[begin], right=side[child, begin]),
        Edges(trees[last + 1], left=opened[first], right=side[first, last]),
    ]
    return families, trees


def _solve(
    trees: Arborescence, scores: Floats, tol: float, *, kl: bool, n_cuts: int
) -> tuple[Floats, Floats, Floats]:
    """Return the points, their residuals, and the members of up to `n_cuts` active cuts."""
    kernel = special.arborescence.project
    options = (trees.single_root, float(tol), kl)
    points, residuals, cuts = run_iterative(kernel, scores, (n_cuts, trees.n_words), None, *options)
    return points.mT, residuals, cuts


def _project(
    trees: Arborescence, scores: Floats, tol: float, _state: Floats | None, *, kl: bool
) -> tuple[Floats, Floats, Floats]:
    return _solve(trees, scores, tol, kl=kl, n_cuts=0)


def _vjp(trees: Arborescence, scores: Floats, _: Floats, cotangent: Floats, kl: bool) -> Floats:
    """Solve again to learn the active cuts, which the point alone does not tell."""
    n_cuts = special.arborescence.CUTS_PER_WORD * trees.n_words
    points, residuals, cuts = _solve(trees, read_only(scores), DEFAULT_TOL, kl=kl, n_cuts=n_cuts)
    is_solved = residuals <= DEFAULT_TOL
    if not is_solved.all():
        message = "the active cuts of this projection were not found: scale the scores down"
        raise SolverError(message, row=int(is_solved.argmin()))
    products = np.empty(scores.shape)
    for example, members in enumerate(cuts.reshape(-1, n_cuts, trees.n_words) == 1):
        active = members[members.any(axis=1)]
        products[example] = special.arborescence.multiply(
            points[example], active, cotangent[example], kl=kl
        )
    return products


for geometry in ("euclidean", "kl"):
    register_projection(Arborescence, geometry, iterative=True)(
        partial(_project, kl=geometry == "kl")
    )
    register_vjp(Arborescence, geometry)(partial(_vjp, kl=geometry == "kl"))


@register_argmax(Arborescence)
def _argmax(trees: Arborescence, scores: Floats) -> Floats:
    best = np.zeros(scores.shape)
    maximize = special.arborescence.maximize

    def work(chunk: slice) -> None:
        maximize(read_only(scores[chunk]), best[chunk], trees.single_root)

    run_chunks(work, len(scores), trees.size)
    return best


@register_marginals(Arborescence)
def _infer(trees: Arborescence, scores: Floats) -> Gibbs:
    whole = Gibbs(np.empty(scores.shape), np.empty(scores.shape), np.empty(len(scores)))
    for chunk in small_chunks(len(scores), trees.size, at_least=16):
        with reporting_examples(chunk):
            mode = _argmax(trees, scores[chunk])
            trees._check_masks(scores[chunk], np.flatnonzero(np.isnan(mode[:, 0, 0])))
            part = special.arborescence.infer(scores[chunk], mode, single_root=trees.single_root)
            put(whole, chunk, part)
    return whole


@register_own("sample", Arborescence)
def _sample(trees: Arborescence, scores: Floats, rng: np.random.Generator) -> Floats:
    """Draw by Wilson's walks, and by elimination where those take too long."""
    is_new = np.append(True, (scores[1:] != scores[:-1]).any(axis=(1, 2)))
    distinct = np.flatnonzero(is_new)
    with reporting_examples(distinct):
        has_no_tree = np.isnan(_argmax(trees, scores[distinct])[:, 0, 0])
        trees._check_masks(scores[distinct], np.flatnonzero(has_no_tree))
    arcs = scores.mT.copy()
    if trees.single_root:  # Draw the root's child first, and mask its other arcs.
        marginals = _infer(trees, scores[distinct]).marginals
        chances = marginals.diagonal(axis1=1, axis2=2)[np.cumsum(is_new) - 1]
        # In a race of exponential clocks, each word wins in proportion to its chance.
        children = (chances / rng.exponential(size=chances.shape)).argmax(axis=1)
        words = np.arange(trees.n_words)
        arcs[:, words, words] = -np.inf
        arcs[np.arange(len(arcs)), children] = np.where(words == children[:, None], 0.0, -np.inf)
    draws = np.zeros(scores.shape)
    for chunk in small_chunks(len(scores), trees.size):
        special.arborescence.walk(arcs[chunk], rng, draws[chunk])
        trapped = chunk.start + np.flatnonzero(np.isnan(draws[chunk, 0, 0]))
        if len(trapped):
            draws[trapped] = special.arborescence.by_halves(arcs[trapped], rng)
    return draws


@register_own("cuts", Arborescence)
def _cuts(trees: Arborescence) -> OnDemand:
    """Start from one head for each word. At least a unit of arcs must enter each set of words."""
    n = trees.n_words
    y = binary((n, n))
    rules = {"each word has one head": y.sum(axis=0) == 1}
    if trees.single_root:
        rules["the root has one child"] = y.diagonal().sum() == 1

    def separate(point: Floats, tol: float) -> Cuts:
        members = np.zeros((n, n), dtype=bool)
        special.arborescence.light_cuts(point.reshape(n, n).T.copy(), 1.0 - tol, members)
        members = members[members.any(axis=1)]
        is_from_outside = ~members[:, :, None] | np.eye(n, dtype=bool)
        enters = (is_from_outside & members[:, None, :]).reshape(len(members), n * n)
        cuts = Cuts(
            sparse.csr_array(enters, dtype=float),
            np.ones(len(enters)),
            np.full(len(enters), np.inf),
        )
        return cuts.take(np.flatnonzero(cuts.excesses(point) > tol))

    return OnDemand(Declaration.of(y).extended(rules).system, separate)


@register_own("count", Arborescence)
def _count(trees: Arborescence) -> int:
    """Count by Cayley's formula: the rooted trees on the words, or the trees with the root."""
    n = trees.n_words
    if trees.single_root:
        return int(n ** (n - 1))
    return int((n + 1) ** (n - 1))


@register_own("forest", Arborescence)
def _forest(trees: Arborescence, effort: float) -> Forest | None:
    """Give each word a head in turn. A state is the top of each word's tree so far."""
    n = trees.n_words
    root = n
    if n > _MOST_UNFOLDED:
        return None

    def choices(word: int, tops: tuple[int, ...]) -> Choices[tuple[int, ...]]:
        for head in range(n):
            new_top = root if head == word else tops[head]
            closes_cycle = new_top == word
            is_second_root = trees.single_root and head == word and root in tops
            if not closes_cycle and not is_second_root:
                new_tops = tuple(new_top if top == word else top for top in tops)
                yield [(head * n + word, 1.0)], new_tops

    return by_choices(tuple(range(n)), n, choices, effort)
