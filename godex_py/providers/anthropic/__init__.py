"""The Anthropic Messages codec."""

from godex_py.providers.anthropic import request
from godex_py.providers.anthropic.reply import ReplyReader
from godex_py.providers.codec import Codec, joined
from godex_py.providers.listing import list_anthropic

CODEC = Codec(
    spell=request.spell,
    body=request.body,
    url=lambda target: joined(target.base_url, "/v1/messages"),
    headers=request.headers,
    reader=ReplyReader,
    options=request.Options,
    list_models=list_anthropic,
)
