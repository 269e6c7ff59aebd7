"""The Chat Completions codec."""

from godex_py.providers.codecs.base import Codec, bearer, joined
from godex_py.providers.codecs.chat import request
from godex_py.providers.codecs.chat.reply import ReplyReader
from godex_py.providers.model_list import list_openai_style

CODEC = Codec(
    encode_messages=request.encode_messages,
    body=request.body,
    url=lambda target: joined(target.base_url, "/chat/completions"),
    headers=bearer,
    reader=ReplyReader,
    options=request.Options,
    list_models=list_openai_style,
)
