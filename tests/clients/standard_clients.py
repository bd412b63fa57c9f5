"""Checks of scikit-learn and SciPy, which need SCIPY_ARRAY_API=1 before they are imported."""

import warnings

import numpy as np
import scipy.fft
import scipy.special
import scipy.stats
import sklearn
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import stridewise as sw

RANDOMISED = {"svd_solver": "randomized", "power_iteration_normalizer": "QR", "random_state": 0}


def pca(x, **options):
    model = PCA(3, **options).fit(x)
    return model.components_, model.explained_variance_, model.inverse_transform(model.transform(x))


def ridge(x, target):
    model = Ridge(0.5, solver="svd").fit(x, target)
    return model.coef_, model.predict(x)


def discriminant(x, labels):
    model = LinearDiscriminantAnalysis().fit(x, labels)
    return model.coef_, model.predict(x), model.predict_proba(x)


def scaler(x):
    model = StandardScaler().fit(x)
    return model.mean_, model.scale_, model.transform(x)


CASES = {
    "PCA": lambda x, **_: pca(x),
    "PCA, full": lambda x, **_: pca(x, svd_solver="full", whiten=True),
    "PCA, randomised": lambda x, **_: pca(x, **RANDOMISED),
    "Ridge": lambda x, target, **_: ridge(x, target),
    "LinearDiscriminantAnalysis": lambda x, labels, **_: discriminant(x, labels),
    "StandardScaler": lambda x, **_: scaler(x),
    "softmax": lambda x, **_: [scipy.special.softmax(x, axis=1)],
    "zscore": lambda x, **_: [scipy.stats.zscore(x, axis=axis, ddof=1) for axis in (0, None)],
    "rfft": lambda x, **_: [scipy.fft.rfft(x), scipy.fft.rfft(x, 16, axis=0, norm="ortho")],
}


def check(dtype, tolerance):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=60)
    x = (rng.standard_normal((60, 5)) * [1, 2, 3, 4, 5] + labels[:, None]).astype(dtype)
    arrays = {"x": x, "target": x.sum(1), "labels": labels}
    tensors = {name: sw.asarray(array, copy=True) for name, array in arrays.items()}
    tensors["x"] = tensors["x"].to(layout=(1, 0))
    for name, case in CASES.items():
        with sklearn.config_context(array_api_dispatch=True):
            results = case(**tensors)
        for result, expected in zip(results, case(**arrays), strict=True):
            assert type(result) is sw.Tensor, name
            np.testing.assert_allclose(
                result.numpy(), expected, tolerance, tolerance, err_msg=name, strict=True
            )


def main():
    warnings.simplefilter("error")
    check(np.float64, 1e-10)
    check(np.float32, 1e-4)
    print("passed")
