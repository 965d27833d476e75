"""Rank items so that two groups get the same mean exposure in every query (generated data).

The model is trained on plain rankings. Fairness is imposed at prediction, by a set per query. No
single ranking need be fair, so the prediction is a random ranking that is fair on average.
"""

import numpy as np

import polyproj as pp

N_ITEMS, N_FEATURES, N_TRAIN, N_TEST = 6, 20, 100, 300
ALPHA = "cv"


def fair_set(rankings: pp.Birkhoff, attention, protected) -> pp.Polytope:
    """Return the random rankings in which both groups' items get the same mean exposure."""
    exposure = attention @ rankings.variable
    contrast = protected / protected.sum() - ~protected / (~protected).sum()
    return rankings.subject_to({"equal mean exposure": exposure @ contrast == 0})


def three_items() -> None:
    """Solve a case small enough to check by hand: its value is 71/18."""
    rankings, attention, relevance = pp.Birkhoff(3), 1 / np.arange(1, 4), [3, 2, 1]
    fair = fair_set(rankings, attention, np.array([True, False, False]))
    policy = pp.argmax(fair, np.outer(attention, relevance), relax=True)
    print(f"three items: value {attention @ policy @ relevance:.9f}, and 71/18 is {71 / 18:.9f}")
    for ranking, weight in zip(*pp.mixture(rankings, policy), strict=True):
        print(f"  show {ranking.argmax(axis=1)} with probability {weight:.3f}")
    try:
        pp.argmax(fair, policy)
    except pp.InfeasibleError:
        print("  no single ranking is fair\n")


def generate(n: int, rng: np.random.Generator):
    """Return each query's features, true ranking, and protected items, which tend to rank low."""
    protected = rng.permuted(np.tile(np.arange(N_ITEMS) < 2, (n, 1)), axis=1)
    X = rng.normal(size=(n, N_FEATURES))
    relevance = X @ rng.normal(size=(N_FEATURES, N_ITEMS)) / N_FEATURES**0.5 - protected
    order = np.argsort(-relevance - 0.3 * rng.normal(size=relevance.shape), axis=1)
    return np.hstack([X, protected]), np.eye(N_ITEMS, dtype=int)[order], protected


def sample(rankings: pp.Birkhoff, policies, rng: np.random.Generator):
    outputs, weights = pp.mixture(rankings, policies)
    return np.array([rng.choice(own, p=p) for own, p in zip(outputs, weights, strict=True)])


def main() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compare the sets, and return the protected items and the last model's two predictions."""
    three_items()
    rng, rankings = np.random.default_rng(0), pp.Birkhoff(N_ITEMS)
    attention, ndcg = 1 / np.log2(2 + np.arange(N_ITEMS)), pp.TargetLoss.of(rankings, "ndcg")
    X, Y, _ = data = generate(N_TRAIN + N_TEST, rng)
    X_test, Y_test, protected = (array[N_TRAIN:] for array in data)
    sets = [fair_set(rankings, attention, mask) for mask in protected]

    def exposure_gap(shown) -> float:
        exposure = attention @ shown
        return float(exposure[~protected].mean() - exposure[protected].mean())

    print(f"generated data: {N_TRAIN} training and {N_TEST} test queries of {N_ITEMS} items")
    print("project on   NDCG     gap   fair NDCG   sampled NDCG   sampled gap")
    supersets = {"reals": pp.Reals(rankings.shape), "cube": pp.UnitCube(rankings.shape)}
    for name, superset in {**supersets, "declared": rankings}.items():
        model = pp.StructuredPredictor(rankings, project_on=superset, target_loss=ndcg, alpha=ALPHA)
        marginals = model.fit(X[:N_TRAIN], Y[:N_TRAIN]).predict_marginals(X_test)
        costs = ndcg.costs(marginals.reshape(N_TEST, -1)).reshape(marginals.shape)
        policies = pp.argmax(sets, -costs, relax=True)  # Calibrated decoding, over the fair sets.
        plain, shown = model.predict(X_test), sample(rankings, policies, rng)
        if not (pp.contains(sets, policies).all() and pp.contains(rankings, [plain, shown]).all()):
            raise SystemExit("some predictions are not rankings, or not fair")
        a, b, c = (1 - ndcg(Y_test, each).mean() for each in (plain, policies, shown))
        gaps = exposure_gap(plain), exposure_gap(shown)
        print(f"{name:<10}{a:>7.4f}{gaps[0]:>8.3f}{b:>12.4f}{c:>15.4f}{gaps[1]:>14.3f}")
    return protected, plain, policies


if __name__ == "__main__":
    main()
