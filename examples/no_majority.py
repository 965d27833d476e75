"""On generated data in which no class is ever likelier than not, see which losses are consistent.

The projection loss estimates the probabilities and decodes them for the target loss, so it nears
the Bayes risk. The hinge does not, however much data it gets: with no majority it is least where
scores tie. The perceptron ignores the target loss. Its averaged weights drift towards the likeliest
class, which suits the zero-one loss only.
"""

import numpy as np

import polyproj as pp

CLASSES = np.arange(5)
COSTS = {  # [true, predicted]
    "squared error": (CLASSES[:, None] - CLASSES) ** 2,
    "zero-one loss": 1 - np.eye(len(CLASSES)),
}
ALPHA = 1e-3  # Slight, so that what is left above the Bayes risk is due to the loss alone.
SIZES = (300, 3_000, 30_000)
SURROGATES = ("perceptron", "hinge", "projection")


def draw(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return inputs, and class probabilities that are linear in them and under one half."""
    X = rng.dirichlet(np.full(len(CLASSES), 0.3), size=n)
    return X, 0.65 / len(CLASSES) + 0.35 * X


def main() -> dict[tuple[str, int, str], float]:
    """Return the excess risk by target loss, number of examples and surrogate."""
    rng, excess = np.random.default_rng(0), {}
    X_test, test_probabilities = draw(20_000, rng)
    for target, costs in COSTS.items():
        expected_costs = test_probabilities @ costs
        bayes_risk = expected_costs.min(axis=1).mean()
        print(f"\nExpected {target} above the Bayes risk, which is {bayes_risk:.4f}:")
        print(f"{'examples':>8}" + "".join(f"{name:>12}" for name in SURROGATES))
        for n in SIZES:
            X, probabilities = draw(n, rng)
            Y = rng.multinomial(1, probabilities)
            line = f"{n:>8}"
            for name in SURROGATES:
                classes = pp.Simplex(len(CLASSES))
                model = pp.StructuredPredictor(
                    classes, surrogate=name, target_loss=costs, alpha=ALPHA
                )
                predicted = model.fit(X, Y).predict(X_test)
                risk = (predicted * expected_costs).sum(axis=1).mean()
                excess[target, n, name] = risk - bayes_risk
                line += f"{excess[target, n, name]:>12.4f}"
            print(line, flush=True)
    return excess


if __name__ == "__main__":
    main()
