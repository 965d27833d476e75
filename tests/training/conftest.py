import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning


@pytest.fixture(autouse=True)
def _every_fit_converges():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        yield
