"""The other methods, with `alpha` as the penalty on a mean loss, as it is in polyproj."""

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge


class MedianClass(BaseEstimator):
    def fit(self, X, y):
        self.median_ = np.quantile(y, 0.5, method="lower")
        return self

    def predict(self, X):
        return np.full(len(X), self.median_)


class RoundedRidge(BaseEstimator):
    """The squared loss on the class's number, rounded, and if asked clipped to the classes."""

    def __init__(self, alpha=1.0, clip=False):
        self.alpha, self.clip = alpha, clip

    def fit(self, X, y):
        self.range_ = y.min(), y.max()
        self.ridge_ = Ridge(self.alpha * len(X), fit_intercept=False).fit(X, y)
        return self

    def predict(self, X):
        rounded = np.rint(self.ridge_.predict(X))
        return np.clip(rounded, *self.range_) if self.clip else rounded


class AllThresholds(BaseEstimator):
    """mord's LogisticAT, which needs classes without gaps."""

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        from mord import LogisticAT

        self.classes_, positions = np.unique(y, return_inverse=True)
        self.model_ = LogisticAT(self.alpha * len(X)).fit(X, positions)
        return self

    def predict(self, X):
        return self.classes_[self.model_.predict(X)]


class OneVsRest:
    """A logistic regression for each label. Each fit starts from the last."""

    def fit(self, X, Y, alpha):
        if not hasattr(self, "models_"):
            self.models_ = [LogisticRegression(warm_start=True, max_iter=5000) for _ in Y.T]
        self.rates_ = Y.mean(axis=0)
        self.varying_ = np.flatnonzero(np.ptp(Y, axis=0))
        for label in self.varying_:
            self.models_[label].set_params(C=1 / (alpha * len(X))).fit(X, Y[:, label])
        return self

    def predict_proba(self, X):
        probabilities = np.tile(self.rates_, (len(X), 1))
        for label in self.varying_:
            model = self.models_[label]
            probabilities[:, label] = expit(X @ model.coef_[0] + model.intercept_)
        return probabilities
