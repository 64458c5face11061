"""Parallel model fitting, with one thread per fit.

BLAS and OpenMP threads busy-wait, which can take minutes on a loaded machine, so both are limited to 1.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from threadpoolctl import ThreadpoolController

from labelkit.core.partitions import InMemoryPartitions, limit_blas_threads


def run_fits[Result, Task](
    fit: Callable[[Task], Result], tasks: Sequence[Task], *, threaded: bool
) -> list[Result]:
    """Apply `fit` to each of `tasks`, in parallel if `threaded`, and return the results in order."""
    if not threaded:
        return list(InMemoryPartitions(tasks, use_threads=False).iterate_results(fit))
    openmp, settings = _get_openmp_pools(), get_config()

    def fit_single_threaded(task: Task) -> Result:
        with openmp.limit(limits=1), config_context(**settings):  # both are thread-local
            return fit(task)

    with limit_blas_threads():
        return list(InMemoryPartitions(tasks).iterate_results(fit_single_threaded))


def is_parallelizable(classifier: Any) -> bool:
    """Test whether `classifier` is known to be single-threaded and to share no state between fits."""
    final_step = classifier[-1] if isinstance(classifier, Pipeline) else classifier
    if type(final_step) not in (LogisticRegression, RandomForestClassifier, ExtraTreesClassifier):
        return False
    uses_liblinear = (
        getattr(final_step, "solver", None) == "liblinear"
    )  # it has one random generator for all fits
    components = [
        classifier,
        *(v for v in classifier.get_params().values() if callable(v) or hasattr(v, "fit")),
    ]
    has_external_code = any(
        not str(getattr(component, "__module__", "")).startswith(("sklearn.", "numpy"))
        for component in components
    )
    return not (uses_liblinear or has_external_code) and getattr(final_step, "n_jobs", None) in (None, 1)


def seed_estimator(classifier: Any, seed: int) -> Any:
    """Return `classifier` with each unset `random_state` set to `seed`, to avoid the global generator."""
    parameters = classifier.get_params() if hasattr(classifier, "get_params") else {}
    unset = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
    return clone(classifier).set_params(**dict.fromkeys(unset, seed % 2**32)) if unset else classifier


@cache
def _get_openmp_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
