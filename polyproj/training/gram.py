"""Kernel models as linear ones, on a factor of the Gram matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from polyproj.core.arrays import Floats, Ints
from polyproj.core.chunks import small_chunks
from polyproj.core.errors import InputError
from polyproj.core.memory import require_memory

_COPIES = 4  # Of the Gram matrix, that a fit can hold at once.
_LARGEST_MISFIT = 1e-3


@dataclass(frozen=True)
class GramFactor:
    """Features whose inner products are the kernel's, by pivoted Cholesky factorisation.

    Attributes
    ----------
    features : ndarray of shape (n, rank)
    support : ndarray of shape (rank,)
        Rows that span all the others. Their features form a lower triangle.
    """

    features: Floats
    support: Ints

    @classmethod
    def of(cls, gram: Any) -> "GramFactor":
        """Factor a Gram matrix, and raise unless it is symmetric positive semi-definite."""
        tol = 1e-11 if gram.dtype == np.float64 else 1e-5
        if not np.isfinite(gram).all():
            raise InputError("the kernel overflows: standardise the features, or lower gamma")
        norms = np.sqrt(np.abs(np.diag(gram), dtype=np.float64))
        norms[norms == 0] = 1.0
        cosines = gram / norms
        cosines /= norms[:, None]
        factor, pivots, rank, _ = linalg.lapack.dpstrf(cosines, tol=tol, lower=True)
        order = pivots.astype(np.int64) - 1
        features = np.empty((len(gram), rank))
        features[order] = np.tril(factor[:, :rank])
        del factor
        if rank == 0 or any(
            np.abs(features[rows] @ features.T - cosines[rows]).max() > _LARGEST_MISFIT
            for rows in small_chunks(len(gram), len(gram), at_least=256)
        ):
            raise InputError("the kernel's matrix must be symmetric, positive semi-definite, not 0")
        features *= norms[:, None]
        return cls(features, order[:rank])

    def to_dual(self, coef: Floats) -> Floats:
        """Turn coefficients of the features into those of the kernel at the support rows."""
        triangle = self.features[self.support]
        return np.asarray(linalg.solve_triangular(triangle, coef.T, lower=True, trans="T").T)

    def from_dual(self, dual_coef: Floats) -> Floats:
        """Invert `to_dual`."""
        return dual_coef @ self.features[self.support]


def require_room_for_gram(n_rows: int) -> None:
    """Raise before a Gram matrix outgrows the machine's memory."""
    remedy = "use kernel=None after sklearn.kernel_approximation.Nystroem"
    require_memory(_COPIES * 8 * n_rows**2, f"a kernel on {n_rows} rows", remedy)
