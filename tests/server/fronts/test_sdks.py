"""Programs on the official SDKs, with nothing changed but the base URL."""

import agents
import openai
import pytest
from openai.types.responses import ResponseItemList
from pydantic import BaseModel

from tests.support.simulator import MODELS, VENDORS, Call, Reply

pytestmark = pytest.mark.parametrize("vendor", VENDORS)
agents.set_tracing_disabled(True)


class Weather(BaseModel):
    city: str
    celsius: int


class Lookup(BaseModel):
    city: str


OSLO = '{"city": "Oslo", "celsius": 3}'


@pytest.fixture
def model(served, vendor):
    yield f"{vendor}/{MODELS[vendor][0]}"
    assert served.vendors[vendor].refused == []


def test_create_retrieve_and_delete(served, vendor, model):
    created = served.sdk.responses.create(model=model, input="hi", metadata={"job": "7"})
    assert served.sdk.responses.retrieve(created.id) == created
    served.sdk.responses.delete(created.id)
    for gone in (served.sdk.responses.retrieve, served.sdk.responses.delete, served.sdk.responses.input_items.list):
        with pytest.raises(openai.NotFoundError):
            gone(created.id)


def test_parse_corrects_a_wrong_answer(served, vendor, model):
    served.vendors[vendor].script(Reply('{"city": "Oslo"}', reasoning="Hm."), Reply(f"```json\n{OSLO}\n```"))
    parsed = served.sdk.responses.parse(model=model, input="Weather?", text_format=Weather)
    assert parsed.output_parsed == Weather(city="Oslo", celsius=3)


def test_a_streamed_tool_loop_by_previous_response_id_ends_in_a_parsed_answer(served, vendor, model):
    served.vendors[vendor].script(Reply("Looking.", "Plan.", [Call("Lookup", {"city": "Oslo"})]), Reply(OSLO))
    settings = {"model": model, "tools": [openai.pydantic_function_tool(Lookup)], "text_format": Weather}
    with served.sdk.responses.stream(input="Weather?", **settings) as stream:
        first = stream.get_final_response()
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "3 degrees"}
    with served.sdk.responses.stream(input=[result], previous_response_id=first.id, **settings) as stream:
        assert stream.get_final_response().output_parsed.celsius == 3
    assert [m["content"] for m in served.vendors[vendor].requests[1]["messages"][:3]] == [
        "Weather?",
        "Looking.",
        "3 degrees",
    ]


def test_input_items_page_in_both_orders(served, vendor, model):
    said = [{"role": ["user", "assistant"][n % 2], "content": str(n), "id": "same"} for n in range(7)]
    created = served.sdk.responses.create(model=model, input=said)

    def listed(**paging):
        return "".join(item.content[0].text for item in served.sdk.responses.input_items.list(created.id, **paging))

    assert (listed(limit=2, order="asc"), listed(limit=3), listed(after="same", order="asc")) == (
        "0123456",
        "6543210",
        "123456",
    )
    page = ResponseItemList.model_validate(served.http.get(f"/responses/{created.id}/input_items?limit=7").json())
    assert not page.has_more
    for paging in ({"limit": 0}, {"order": "up"}, {"after": "absent"}):
        with pytest.raises(openai.BadRequestError, match=next(iter(paging))):
            listed(**paging)


@pytest.mark.anyio
@pytest.mark.parametrize("streamed", [False, True])
async def test_agents_use_a_tool_hand_off_and_return_a_typed_result(served, vendor, model, streamed):
    asked = []

    @agents.function_tool
    def temperature(city: str) -> int:
        asked.append(city)
        return 3

    served.vendors[vendor].script(
        Reply("I would rather chat."),
        Reply(reasoning="Not mine.", calls=[Call("transfer_to_forecaster", {})]),
        Reply(calls=[Call("temperature", {"town": "Oslo"})]),
        Reply(calls=[Call("temperature", {"city": "Oslo"})]),
        Reply(OSLO),
    )
    http = openai.DefaultAsyncHttpxClient(trust_env=False)
    async with openai.AsyncOpenAI(base_url=served.gateway.url, api_key="unused", http_client=http) as client:
        backend = agents.OpenAIResponsesModel(model, client)
        forecaster = agents.Agent("forecaster", model=backend, tools=[temperature], output_type=Weather)
        forced = agents.ModelSettings(tool_choice="required")
        triage = agents.Agent("triage", model=backend, handoffs=[forecaster], model_settings=forced)
        if streamed:
            result = agents.Runner.run_streamed(triage, "Weather in Oslo?")
            assert [event async for event in result.stream_events()]
        else:
            result = await agents.Runner.run(triage, "Weather in Oslo?")
    assert (result.final_output, result.last_agent.name, asked) == (
        Weather(city="Oslo", celsius=3),
        "forecaster",
        ["Oslo"],
    )
