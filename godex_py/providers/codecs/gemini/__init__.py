"""The Gemini generateContent codec."""

from godex_py.providers.codecs.base import Codec
from godex_py.providers.codecs.encoding import without_none
from godex_py.providers.codecs.gemini import request
from godex_py.providers.codecs.gemini.reply import ReplyReader
from godex_py.providers.model_list import list_gemini

CODEC = Codec(
    encode_messages=request.encode_messages,
    body=request.build_body,
    url=lambda target: request.build_url(target.base_url, target.model_id),
    headers=lambda target: without_none({"x-goog-api-key": target.provider.api_key}),
    reader=ReplyReader,
    options=request.Options,
    list_models=list_gemini,
)
