"""Conversion of `random_state` to seeds and generators."""

from numbers import Integral

import numpy as np

from labelkit.core.errors import InputError

type RandomState = int | np.random.RandomState | np.random.Generator | None


def resolve_seed(random_state: RandomState) -> int:
    """Return `random_state` if it is an integer, or else a seed drawn from it. None is NumPy's global generator."""
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    raise InputError(
        f"random_state must be an integer from 0, a NumPy RandomState or Generator, or None, "
        f"not {random_state!r}."
    )


def create_generator(random_state: RandomState, purpose: str = "") -> np.random.Generator:
    """Create a random number generator.

    Args:
        random_state: The seed, in any form that `resolve_seed` accepts.
        purpose: Names a stream that is independent of user data generated with the same seed.
    """
    return np.random.default_rng(
        np.random.SeedSequence(resolve_seed(random_state), spawn_key=tuple(purpose.encode()))
    )
