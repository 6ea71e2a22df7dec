import os
from pathlib import Path

import astropy.coordinates  # noqa: F401  A first import during the tutorials' test leaves it incomplete.
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import wlpeaks as wl
from wlpeaks import _native, cli

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(params=[*_native.instruction_sets(), "cuda"])
def device(request):
    """Each back end in turn. The value is what to pass as `device`."""
    before = _native.instruction_set()
    if request.param != "cuda":
        _native.cap_instruction_set(request.param)
    elif not _native.cuda_devices():
        pytest.skip("there is no GPU")
    yield "cuda" if request.param == "cuda" else "cpu"
    _native.cap_instruction_set(before)


@pytest.fixture
def rng():
    return np.random.default_rng(2018)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("WLPEAKS_TEST_DATA"):
        pytest.skip("WLPEAKS_TEST_DATA is not set")
    return Path(os.environ["WLPEAKS_TEST_DATA"])


@pytest.fixture(scope="session")
def suite_folder(tmp_path_factory):
    """Four well separated cosmologies, with 40 maps of 64 x 64 pixels of 0.47 arcmin each."""
    folder = tmp_path_factory.mktemp("suite")
    cosmologies = [(0.26, 0.8), (0.2, 0.6), (0.4, 0.5), (0.45, 1.0)]
    wl.simulate(wl.mock_suite(cosmologies, 40, pixels=64, field_deg=0.5), folder)
    return folder


@pytest.fixture(scope="session")
def summaries(suite_folder):
    return wl.measure(wl.open_suite(suite_folder))


@pytest.fixture(scope="session")
def grid_suite():
    """Twelve cosmologies around the fiducial, with 60 maps of 48 x 48 pixels of 1 arcmin, in memory."""
    cosmologies = [
        (m, round(s * (0.26 / m) ** 0.5, 3))
        for m in (0.18, 0.26, 0.34, 0.42)
        for s in (0.5, 0.8, 1.1)
    ]
    mocks = wl.mock_suite(cosmologies, 60, pixels=48, field_deg=0.8)
    return wl.array_suite(
        [[kappa.data for kappa in model] for model in mocks], mocks.parameters, 1.0
    )


@pytest.fixture
def run(capsys):
    """Run a command and return (stdout, stderr). One that `fails` must say why in one line."""

    def run(*args, fails=False, status=0):
        capsys.readouterr()
        found = 0
        try:
            cli.main([str(arg) for arg in args])
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found in ((1, 2, 130) if fails else (status,)), err
        if fails:
            assert err.splitlines()[-1].startswith("error: ") and not out
        return out, err

    return run
