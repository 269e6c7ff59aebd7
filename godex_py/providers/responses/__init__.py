"""The codec for providers that speak Responses themselves."""

from godex_py.providers.codec import Codec, bearer, joined
from godex_py.providers.listing import list_openai_style
from godex_py.providers.responses import request
from godex_py.providers.responses.reply import ReplyReader

CODEC = Codec(
    spell=request.spell,
    body=request.body,
    url=lambda target: joined(target.base_url, "/responses"),
    headers=bearer,
    reader=ReplyReader,
    options=request.Options,
    list_models=list_openai_style,
)
