import pytest

pytest.register_assert_rewrite("tests.apis.hosts")

from tests.apis.hosts import Thread, gateway_before, simulators  # noqa: E402
from tests.apis.vendor_types import validate_anthropic, validate_gemini  # noqa: E402


@pytest.fixture(scope="session")
def shared_apis(tmp_path_factory):
    with simulators() as vendors, gateway_before(vendors, tmp_path_factory.mktemp("apis") / "home") as served:
        yield served


@pytest.fixture
def apis(shared_apis):
    """Whatever else a test shows, no request of it may be refused, or fall outside the vendor's own types."""
    yield shared_apis.reset()
    assert [refusal for simulator in shared_apis.vendors.values() for refusal in simulator.refused] == []
    for body in shared_apis.vendors["anthropic"].requests:
        validate_anthropic(body)
    for body in shared_apis.vendors["google"].requests:
        validate_gemini(body)


@pytest.fixture
def host(apis, model):
    return apis.vendors[model.vendor]


@pytest.fixture
def thread(apis):
    return Thread(apis)
