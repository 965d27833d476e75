"""Learn a planner's rosters, with a rest rule and needs that differ per week (generated data).

Each week has its own set. The sets share their matrix, so they are solved together.
"""

import numpy as np

import polyproj as pp

WORKERS = ["w1", "w2", "w3", "w4", "w5"]
DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
N_FEATURES, N_TRAIN, N_TEST = 10, 120, 200
ALPHA = "cv"


def declare_rosters() -> pp.Polytope:
    works = pp.binary((WORKERS, DAYS, ["early", "late"]))
    rules = {
        "one shift a day": works.sum(axis=2) <= 1,
        "rest after a late shift": works[:, :-1, "late"] + works[:, 1:, "early"] <= 1,
        "two days off": works.sum(axis=(1, 2)) <= 5,
    }
    return pp.Polytope(works, rules)


def generate(rosters: pp.Polytope, n: int, rng: np.random.Generator):
    """Return each week's features (its needs among them), its roster, and its set."""
    needs = 1 + (rng.random((n, len(DAYS), 2)) < 0.3)
    staffed = rosters.variable.sum(axis=0)
    sets = [rosters.subject_to({"needs": staffed == week}) for week in needs]
    X = rng.normal(size=(n, N_FEATURES))
    wishes = X @ rng.normal(size=(N_FEATURES, rosters.size)) / N_FEATURES**0.5
    wishes += rng.normal(size=rosters.size) + 0.3 * rng.normal(size=wishes.shape)
    Y = pp.argmax(sets, wishes.reshape(n, *rosters.shape))
    return np.hstack([X, needs.reshape(n, -1)]), Y, sets


def main() -> tuple[np.ndarray, np.ndarray]:
    """Compare the sets, and return the last model's marginals and predictions."""
    rosters = declare_rosters()
    data = generate(rosters, N_TRAIN + N_TEST, np.random.default_rng(0))
    train, (X, Y, sets) = [each[:N_TRAIN] for each in data], [each[N_TRAIN:] for each in data]

    print(f"generated data: {N_TRAIN} training and {N_TEST} test weeks")
    print("project on  alpha   shifts as planned   valid   valid if rounded")
    supersets = {"reals": pp.Reals(rosters.shape), "cube": pp.UnitCube(rosters.shape)}
    for name, superset in {**supersets, "declared": None}.items():  # None is each week's own set.
        model = pp.StructuredPredictor(rosters, project_on=superset, alpha=ALPHA, tol=1e-4)
        model.fit(*train[:2], sets=train[2])
        predicted = model.predict(X, sets=sets)
        valid = pp.contains(sets, predicted)
        if not valid.all():
            raise SystemExit("some predicted rosters break a rule")
        marginals = model.predict_marginals(X, sets=sets)
        rounded = pp.contains(sets, marginals > 0.5).mean()
        matched = (predicted * Y).sum() / Y.sum()
        print(f"{name:<10}{model.alpha_:>7.2g}{matched:>20.1%}{valid.mean():>8.0%}{rounded:>19.0%}")
    return marginals, predicted


if __name__ == "__main__":
    main()
