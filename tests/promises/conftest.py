import json

import pytest

from tests.promises.surface import RELEASED, project_in


@pytest.fixture(scope="session")
def promised():
    return json.loads((RELEASED / "promised.json").read_text())


@pytest.fixture
def released(tmp_path):
    return project_in(tmp_path)
