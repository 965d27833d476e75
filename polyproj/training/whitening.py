"""Coordinates in which neither the units of the features nor their correlations matter."""

import numpy as np
from scipy import linalg

from polyproj.core.arrays import Floats
from polyproj.training.features import FeatureSpace

# Whitening costs the cube of the number of features; where that cannot pay, each is only scaled.
_MOST_WHITENED = 2000
_CHEAPLY_WHITENED = 600
_JITTER = 1e-11  # Keeps collinear features solvable when alpha is 0.


class Whitening:
    """A basis of the parameters in which both the covariance and the penalty are diagonal.

    Attributes
    ----------
    spread, ridge : ndarray of shape (n_used + 1, 1)
        Those two diagonals.
    """

    def __init__(self, features: FeatureSpace, alpha: float) -> None:
        variances = features.variances()[features.used]
        varies = variances > 0  # The others keep a coefficient of 0.
        self._scale = np.zeros((len(variances), 1))
        self._scale[varies, 0] = 1.0 / np.sqrt(variances[varies] + alpha)
        self._basis: Floats | None = None
        spread = variances * self._scale[:, 0] ** 2
        if len(variances) <= min(_MOST_WHITENED, max(_CHEAPLY_WHITENED, 2 * features.n_rows)):
            covariance = self._scale * features.covariance() * self._scale.T
            total = covariance + np.diag(1.0 - spread + _JITTER)
            try:
                spread, self._basis = linalg.eigh(covariance, total, check_finite=False)
            except linalg.LinAlgError:  # Rounding spoilt the covariance: scaling is still valid.
                self._basis = None
        spread = np.clip(spread, 0.0, 1.0)
        self.spread = np.append(spread, 1.0)[:, None]
        self.ridge = np.append(1.0 - spread, 0.0)[:, None]

    def parameters(self, coordinates: Floats) -> Floats:
        """Return the parameters that have these coordinates."""
        rotated = coordinates[:-1] if self._basis is None else self._basis @ coordinates[:-1]
        return np.vstack([self._scale * rotated, coordinates[-1]])

    def gradient(self, gradient: Floats) -> Floats:
        """Turn a gradient in the parameters into one in the coordinates."""
        scaled = self._scale * gradient[:-1]
        return np.vstack([scaled if self._basis is None else self._basis.T @ scaled, gradient[-1]])

    def matrix(self) -> Floats:
        """Return what multiplies centred features to give them as the coordinates see them."""
        return np.diag(self._scale[:, 0]) if self._basis is None else self._scale * self._basis
