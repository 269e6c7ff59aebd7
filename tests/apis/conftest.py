"""One gateway in front of a simulator of each API, shared by the tests of this folder."""

import pytest

pytest.register_assert_rewrite("tests.apis.hosts")

from tests.apis.hosts import Thread, gateway_in_front_of, simulators  # noqa: E402
from tests.apis.vendor_types import validate_anthropic, validate_gemini  # noqa: E402


@pytest.fixture(scope="session")
def shared_apis(tmp_path_factory):
    with simulators() as vendors, gateway_in_front_of(vendors, tmp_path_factory.mktemp("apis") / "home") as served:
        yield served


@pytest.fixture
def apis(shared_apis):
    """The gateway and its simulators. The test fails if a request is refused, or violates the vendor's own types."""
    yield shared_apis.reset()
    assert [refusal for simulator in shared_apis.vendors.values() for refusal in simulator.refused] == []
    for body in shared_apis.vendors["anthropic"].requests:
        validate_anthropic(body)
    for body in shared_apis.vendors["google"].requests:
        validate_gemini(body)


@pytest.fixture
def host(apis, model):
    """The simulator that serves the test's `model` parameter."""
    return apis.vendors[model.vendor]


@pytest.fixture
def thread(apis):
    return Thread(apis)
