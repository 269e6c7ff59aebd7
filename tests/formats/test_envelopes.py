"""Threads that clients have kept from format 1 still give the provider all that their envelopes hold."""

import json
from pathlib import Path

import pytest

from tests.apis.hosts import gateway_in_front_of, simulators

THREADS = json.loads((Path(__file__).parents[2] / "fixtures" / "format-1" / "envelopes.json").read_bytes())


@pytest.fixture(scope="module")
def apis(tmp_path_factory):
    with simulators() as vendors, gateway_in_front_of(vendors, tmp_path_factory.mktemp("envelopes")) as served:
        yield served


@pytest.mark.parametrize("name", THREADS)
def test_what_an_envelope_holds_reaches_the_provider(apis, name):
    thread = THREADS[name]
    apis.reset().http.post(thread["path"], json=thread["request"])
    first_body = apis.vendors[thread["request"]["model"].partition("/")[0]].raw_requests[0].decode()
    assert thread["reaches_the_provider"]
    for text in thread["reaches_the_provider"]:
        assert text in first_body
