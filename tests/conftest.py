import os

from hypothesis import HealthCheck, settings

from . import fast_path

fast_path.watch()
quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", quick, max_examples=40)
settings.register_profile("long", quick, max_examples=3000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of commands would compile the package again


def pytest_xdist_auto_num_workers():
    """Half of the tests' time is spent waiting."""
    return min(2 * (os.cpu_count() or 1), 12)
