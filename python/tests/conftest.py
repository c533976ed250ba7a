import os

import pytest
from hypothesis import HealthCheck, settings

import weft

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    os.environ.setdefault("WEFT_CACHE_DIR", str(config.rootpath / "build/kernel-cache"))
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and weft.device_info().kind != "cuda":
        pytest.skip("no GPU")


CUDA = pytest.param("cuda", marks=pytest.mark.cuda)


@pytest.fixture(params=["reference", "cpu", CUDA])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", CUDA])
def real_device(request):
    """A device that compiles kernels."""
    return request.param
