"""Add a set, register its closed form, check it, and compare it with the generic methods."""

import numpy as np

import polyproj as pp


class AtMostOne(pp.Polytope):
    """One class, or none of them."""

    def __init__(self, n_classes):
        y = pp.binary(n_classes)
        super().__init__(y, {"at most one class": y.sum() <= 1})


@pp.register_projection(AtMostOne, geometry="kl")
def project_at_most_one(at_most_one, scores):
    """Return exp(scores - 1), scaled down where it sums to over 1."""
    total = np.logaddexp.reduce(scores, axis=1, keepdims=True)
    return np.exp(scores - np.maximum(total, 1))


def main():
    classes = AtMostOne(10)
    print(pp.explain(classes), end="\n\n")
    print(pp.testing.check_set(classes), end="\n\n")
    print(pp.compare(classes, geometry="kl"))


if __name__ == "__main__":
    main()
