"""The codec for providers that speak the Responses API themselves."""

from godex_py.providers.codecs.base import Codec
from godex_py.providers.codecs.encoding import bearer_header, join_url
from godex_py.providers.codecs.responses import request
from godex_py.providers.codecs.responses.reply import ReplyReader
from godex_py.providers.model_list import list_openai_style

CODEC = Codec(
    encode_messages=request.encode_messages,
    body=request.build_body,
    url=lambda target: join_url(target.base_url, "/responses"),
    headers=bearer_header,
    reader=ReplyReader,
    options=request.Options,
    list_models=list_openai_style,
)
