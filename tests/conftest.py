import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seed_global_generator():
    """Make ``random_state=None`` and scikit-learn's row permutations reproducible."""
    np.random.seed(0)  # noqa: NPY002
