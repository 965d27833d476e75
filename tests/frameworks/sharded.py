"""Derivatives inside `shard_map`, against softmax on one device. Run it with two devices."""

import numpy as np
from numpy.testing import assert_allclose

import polyproj as pp


def main():
    import jax
    from jax.sharding import Mesh, PartitionSpec

    import polyproj.jax as ppj

    assert jax.device_count() == 2
    mesh, split, whole = Mesh(jax.devices(), "batch"), PartitionSpec("batch"), PartitionSpec()
    rng, simplex = np.random.default_rng(0), pp.Simplex(3)
    W, X, classes = rng.normal(size=(2, 3)), rng.normal(size=(4, 2)), np.array([0, 2, 1, 1])
    loss = ppj.ProjectionLoss(simplex, "kl")

    def picked(values, classes):
        return (values * jax.nn.one_hot(classes, 3)).sum(-1)

    def check(ours, reference, features):
        def total(function):
            return lambda W, X, classes: function(features(X) @ W, classes).sum()

        def sharded(function):
            return jax.shard_map(
                function, mesh=mesh, in_specs=(whole, split, split), out_specs=whole
            )

        def summed(*arguments):
            return jax.lax.psum(total(ours)(*arguments), "batch")

        expected = jax.grad(total(reference))(W, X, classes)
        for gradient in (sharded(jax.grad(summed)), jax.grad(sharded(summed))):
            assert_allclose(jax.jit(gradient)(W, X, classes), expected, atol=1e-5)

    # With constant features, only the targets and the cotangents differ between the shards.
    for features in (lambda X: X, lambda X: np.ones(X.shape)):
        check(loss, lambda x, y: -picked(jax.nn.log_softmax(x), y), features)
        check(
            lambda x, y: picked(ppj.project(simplex, x, geometry="kl"), y),
            lambda x, y: picked(jax.nn.softmax(x), y),
            features,
        )


if __name__ == "__main__":
    main()
