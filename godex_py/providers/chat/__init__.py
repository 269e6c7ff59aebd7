"""The Chat Completions codec."""

from godex_py.providers.chat import request
from godex_py.providers.chat.reply import ReplyReader
from godex_py.providers.codec import Codec, bearer, joined
from godex_py.providers.listing import list_openai_style

CODEC = Codec(
    spell=request.spell,
    body=request.body,
    url=lambda target: joined(target.base_url, "/chat/completions"),
    headers=bearer,
    reader=ReplyReader,
    options=request.Options,
    list_models=list_openai_style,
)
