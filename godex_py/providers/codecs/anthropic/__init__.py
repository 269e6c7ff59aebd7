"""The Anthropic Messages codec."""

from godex_py.providers.codecs.anthropic import request
from godex_py.providers.codecs.anthropic.reply import ReplyReader
from godex_py.providers.codecs.base import Codec
from godex_py.providers.codecs.encoding import join_url
from godex_py.providers.model_list import list_anthropic

CODEC = Codec(
    encode_messages=request.encode_messages,
    body=request.build_body,
    url=lambda target: join_url(target.base_url, "/v1/messages"),
    headers=request.build_headers,
    reader=ReplyReader,
    options=request.Options,
    list_models=list_anthropic,
)
