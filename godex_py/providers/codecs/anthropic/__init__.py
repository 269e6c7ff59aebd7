"""The Anthropic Messages codec."""

from godex_py.providers.codecs.anthropic import request
from godex_py.providers.codecs.anthropic.reply import ReplyReader
from godex_py.providers.codecs.base import Codec, joined
from godex_py.providers.model_list import list_anthropic

CODEC = Codec(
    encode_messages=request.encode_messages,
    body=request.body,
    url=lambda target: joined(target.base_url, "/v1/messages"),
    headers=request.headers,
    reader=ReplyReader,
    options=request.Options,
    list_models=list_anthropic,
)
