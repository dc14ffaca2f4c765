"""What the modules that need scikit-learn share. They import this one before it."""

from importlib.util import find_spec

from simkern._engine.tasks import default_threads

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "simkern.neighbors, simkern.preprocessing and fit_weights need scikit-learn: "
        "pip install 'simkern[sklearn]'",
        name="sklearn",
    )


def as_n_threads(n_jobs: int | None) -> int | None:
    """-1 is every thread that this process may use, which in a joblib worker is not every core."""
    if n_jobs == 0:
        raise ValueError("n_jobs == 0 has no meaning; use None or -1 for all threads")
    return n_jobs if n_jobs is None or n_jobs > 0 else max(default_threads() + 1 + n_jobs, 1)
