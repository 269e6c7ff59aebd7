"""One gateway in front of all programs, shared by the tests of this folder."""

import pytest

from tests.providers.programs.support import serving_programs


@pytest.fixture(scope="session")
def shared_programs(tmp_path_factory):
    with serving_programs(tmp_path_factory.mktemp("programs")) as served:
        yield served


@pytest.fixture
def programs(shared_programs):
    return shared_programs.reset()
