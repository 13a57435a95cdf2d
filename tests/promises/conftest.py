import pytest

from tests.promises.releases import RELEASES


@pytest.fixture(params=RELEASES)
def release(request):
    """Each release in turn, unless the test names one by `parametrize(..., indirect=True)`."""
    return RELEASES[request.param]


@pytest.fixture
def promised(release):
    return release.promised


@pytest.fixture
def released(release, tmp_path):
    return release.project_in(tmp_path)
