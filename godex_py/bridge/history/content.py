"""Decides, part by part, what of a message a model gets to see."""

import base64
import binascii
import re

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.messages import Media, TextOrMedia
from godex_py.protocol.decisions import Decisions, rejection
from godex_py.protocol.items import Content, Part

_CIPHERTEXT = re.compile(r"gAAAA[\w=-]+|[\w+/=-]{80,}", re.ASCII)
_DATA_URL = re.compile(r"data:([\w.+/-]*)[^,]{0,100};base64,")
_DATA_IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=]+", re.ASCII)


class ContentReader:
    """Reads the content of one thread, since a limit on images spans all of it."""

    def __init__(self, capabilities: Capabilities, decisions: Decisions) -> None:
        self._model = capabilities
        self._decisions = decisions
        self._images = 0
        self.media_bytes = 0

    def pieces(self, content: Content) -> list[TextOrMedia]:
        if isinstance(content, str):
            pieces = [self._text_piece(content)] if content else []
        else:
            pieces = [piece for part in content or () if (piece := self._piece(part))]
        if self._model.refuses_blank_text:
            return [piece for piece in pieces if not (isinstance(piece, str) and piece.isspace())]
        return pieces

    def text(self, content: Content) -> str:
        """For the roles that hold nothing but text."""
        reason = "only user messages and tool results can carry it"
        texts = [p if isinstance(p, str) else self._omitted(f"input_{p.kind}", reason) for p in self.pieces(content)]
        return "\n\n".join(texts)

    def _piece(self, part: Part) -> TextOrMedia:
        if part.text is not None:
            return self._text_piece(part.text)
        if part.file_id:
            raise rejection(
                f"input.{part.type}.file_id",
                "unsupported_parameter",
                "file_id is not supported: the gateway has no file store. Send the content as a data URL.",
            )
        if part.image_url:
            return self._image(part)
        if part.video_url:
            if "video" not in self._model.inputs:
                return self._omitted("input_video", "this model takes no video")
            self.media_bytes += len(part.video_url)
            return Media("video", part.video_url)
        if part.file_data or part.file_url:
            return self._file(part)
        if part.encrypted_content:
            if _CIPHERTEXT.fullmatch(part.encrypted_content):
                return self._omitted("encrypted_content", "it is unreadable, as another provider encrypted it")
            return part.encrypted_content
        if part.refusal is not None:
            return part.refusal
        return "" if part.type.endswith("text") else self._omitted(part.type, "this kind of content is not supported")

    def _text_piece(self, text: str) -> TextOrMedia:
        if not _DATA_IMAGE.fullmatch(text):
            return text
        self._decisions.repaired("input.input_image", "an image given as text is treated as an image")
        return self._image(Part("input_image", image_url=text))

    def _image(self, part: Part) -> TextOrMedia:
        url = part.image_url or ""
        if obstacle := self.image_obstacle(url):
            return self._omitted("input_image", obstacle)
        if url.startswith("data:image/jpg") or (url.startswith("data:") and "\n" in url[:200]):
            self._decisions.repaired("input.input_image", "its data URL is put in the standard form")
            url = "".join(url.replace("/jpg", "/jpeg", 1 if url.startswith("data:image/jpg") else 0).split())
        self._images += 1
        self.media_bytes += len(url)
        if part.detail in self._model.image_details:
            return Media("image", url, part.detail)
        if part.detail not in (None, "auto"):
            self._decisions.dropped("input.input_image.detail", f"this model has no detail level {part.detail}")
        return Media("image", url)

    def image_obstacle(self, url: str) -> str | None:
        model = self._model
        if "image" not in model.inputs:
            return "this model takes no images"
        if model.max_images and self._images >= model.max_images:
            return f"this model takes at most {model.max_images} images in a conversation"
        if not (inline := _DATA_URL.match(url)):
            return None if url.startswith(("http://", "https://")) else "its address is no data or web URL"
        if model.image_types and inline[1].lower().replace("/jpg", "/jpeg") not in model.image_types:
            return f"this model takes only {', '.join(model.image_types)}"
        if model.max_image_mb and len(url) * 3 / 4 > model.max_image_mb * 1e6:
            return f"this model takes images of up to {model.max_image_mb:g} MB"
        return None

    def _file(self, part: Part) -> TextOrMedia:
        data = part.file_data or ""
        header = _DATA_URL.match(data)
        if header and header[1].startswith("image/"):
            return self._image(Part("input_image", image_url=data))
        try:
            text = base64.b64decode(data[header.end() if header else 0 :]).decode()
        except (binascii.Error, ValueError):
            text = ""
        if not text or text.startswith("%PDF"):
            return self._omitted("input_file", "only inline UTF-8 text files can be shown to this model")
        self._decisions.degraded("input.input_file", "this model takes no files, so the file's text is in the message")
        return f"[File {part.filename or 'without a name'}]\n{text}"

    def _omitted(self, part_type: str, reason: str) -> str:
        self._decisions.degraded(f"input.{part_type}", f"replaced by a note: {reason}")
        return f"[The {part_type.removeprefix('input_').replace('_', ' ')} here could not be shown: {reason}.]"
