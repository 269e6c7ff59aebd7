"""The Gemini generateContent codec."""

from godex_py.providers.codec import Codec, given
from godex_py.providers.gemini import request
from godex_py.providers.gemini.reply import ReplyReader
from godex_py.providers.listing import list_gemini

CODEC = Codec(
    spell=request.spell,
    body=request.body,
    url=lambda target: request.url(target.base_url, target.model_id),
    headers=lambda target: given({"x-goog-api-key": target.provider.api_key}),
    reader=ReplyReader,
    options=request.Options,
    list_models=list_gemini,
)
