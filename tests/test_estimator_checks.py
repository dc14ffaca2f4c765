"""scikit-learn's own checks of the estimator interface."""

import subprocess
import sys

import pytest
from sklearn.utils import estimator_checks

from simkern import neighbors
from simkern.preprocessing import MinHasher

ESTIMATORS = [
    *(getattr(neighbors, name)() for name in neighbors.__all__ if name[0].isupper()),
    neighbors.KNeighborsClassifier(metric="precomputed"),
    neighbors.KNeighborsRegressor(metric="cosine", weights="distance"),
    neighbors.KNeighborsClassifierCV([1, 3], cv=2, scoring="f1_macro"),
    MinHasher(),
]

# The checks provoke warnings on purpose, and test those that they require.
pytestmark = pytest.mark.filterwarnings("ignore")


# scikit-learn 1.6 gives the cases as a generator, which pytest no longer takes.
CHECKS = estimator_checks.parametrize_with_checks(ESTIMATORS)


@pytest.mark.parametrize(CHECKS.args[0], list(CHECKS.args[1]), **CHECKS.kwargs)
def test_the_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_feature_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    if "Transformer" in name:
        estimator_checks.check_transformer_get_feature_names_out_pandas(name, estimator)


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_simkern_alone_imports_no_library_but_numpy():
    code = "import simkern, sys; print({'scipy', 'sklearn', 'tqdm'} & sys.modules.keys())"
    assert run_python(code).stdout == "set()\n"


@pytest.mark.parametrize("module", ["neighbors", "preprocessing"])
def test_without_scikit_learn_the_error_says_what_to_install(module):
    process = run_python(f"import sys; sys.modules['sklearn'] = None; import simkern.{module}")
    assert "pip install 'simkern[sklearn]'" in process.stderr
