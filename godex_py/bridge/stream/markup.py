"""Turns tool-call markup that a model wrote as text back into calls.

Text passes on until something could open such markup. From there it is held, and read once at the end, when it
is known whether the markup is whole, names a declared tool, and is not merely being quoted.
"""

import re
from collections.abc import Callable
from functools import cache

from msgspec import Raw, Struct

from godex_py.bridge.stream.markup_formats import FORMS, TAG_PREFIX, Block, FormName, read_block
from godex_py.protocol.json_text import is_json_object

SchemaOf = Callable[[str], Raw | None]  # the parameters of the tool that a name means, if it can be called

_LINE_START = r"^[ \t]*+(?:(?:[-*+]|\d{1,3}[.)]) ++)?+"
# A fenced block, closed or not, or a quoted line.
_QUOTED = (
    rf"{_LINE_START}(?:(?P<fence>`{{3,}}+|~{{3,}}+)[^`\n]*+\n.*?(?:^[ \t]*+(?P=fence)[`~]*+[ \t\r]*+$|\Z)|>[^\n]*+)"
)
# At most a wrapper, and then a part of a tag, a name or MiniMax's prefix.
_CUT_OPENING = re.compile(r"(?:<[^<>\n]{0,200}>\s*+)?(?:<[^<>\n]{0,200}|[\w.-]{0,200}|\][][<>a-z]{0,12})\s*+")
_CLOSING_TAG_AT_END = re.compile(r"</[^<>\n]{0,20}(?:call|invoke|function)\w{0,40}>\s{0,9}\Z")
_NEXT_LINE = re.compile(r"[ \t\r]*+\n(?!\s*+(?:[\"'”’」`]|</(?:code|pre)>))")
_NO_PROSE = re.compile(r"\s*+(?:[<\]]|\Z)")
_BLANK = re.compile(r"\s*+")
_TAGS_FOR_BRACE = re.compile(r"(?:</(?:parameter|function|tool_call\w{0,40})>\s{0,9}){1,3}\Z")
_LOOK_BACK = 1000


class Leak(Struct):
    text: str = ""  # what is left of the held text
    calls: list[tuple[str, str]] = []
    broken: bool = False
    undeclared: bool = False


@cache
def _patterns(names: tuple[FormName, ...]) -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    openers = sorted({opener for name in names for opener in FORMS[name].openers})
    whole = "|".join(map(re.escape, openers))
    starts = "|".join(sorted({re.escape(opener[:size]) for opener in openers for size in range(1, len(opener))}))
    return re.compile(whole), re.compile(rf"(?:{starts})\Z"), re.compile(f"{_QUOTED}|(?P<opener>{whole})", re.M | re.S)


class MarkupFinder:
    def __init__(self, forms: tuple[FormName, ...], schema_of: SchemaOf | None) -> None:
        """`schema_of` is None if there is nothing to call."""
        self._forms = forms
        self._schema_of = schema_of
        self._opener, self._opener_start, self._landmark = _patterns(forms)
        self._passed: list[str] = []
        self._held: list[str] = []
        self._opened = False

    def feed(self, text: str) -> str:
        """The part of the text so far that can go on now."""
        if self._opened:
            self._held.append(text)
            return ""
        if self.let_pass(text):
            return text
        text = "".join([*self._held, text])
        opener = self._opener.search(text)
        found = opener or self._opener_start.search(text, max(len(text) - 24, 0))
        self._opened, self._held = bool(opener), [text[found.start() :]] if found else []
        text = text[: found.start()] if found else text
        self._passed.append(text)
        return text

    def let_pass(self, text: str) -> bool:
        """Take the text as it is, if no markup can start in it."""
        if self._held or "<" in text or "]" in text:
            return False
        self._passed.append(text)
        return True

    def finish(self) -> Leak:
        held = "".join(self._held)
        if not self._opened:
            return Leak(held)
        passed = "".join(self._passed)
        text, leak = passed + held.replace(TAG_PREFIX, ""), Leak()
        kept, position, kept_from = [], 0, len(passed)
        while landmark := self._landmark.search(text, position):
            position = landmark.end()
            if landmark["opener"]:
                end, is_call = self._judge(text, landmark.start(), leak)
                position = max(position, end)
                if is_call:
                    kept.append(text[kept_from : landmark.start()])
                    kept_from = end
        rest = "".join([*kept, text[kept_from:]]).rstrip()
        leak.text = rest if leak.calls or leak.broken else held
        return leak

    def _judge(self, text: str, start: int, leak: Leak) -> tuple[int, bool]:
        """Where the markup that starts here ends, and whether it was meant as a call. A broken one ends the text."""
        before = text[max(start - _LOOK_BACK, 0) : start]
        line = before.rpartition("\n")[2]
        is_code = line.startswith(("    ", "\t")) and line.isspace()
        opens_line = not line.strip() and not is_code
        blocks = [block for name in self._forms if (block := read_block(FORMS[name], text, start))]
        if not blocks:
            # In mid-sentence, a lone tag is more likely to be the subject than the start of a call.
            is_meant: object = self._schema_of and (opens_line or "DSML" in text[start : start + 9])
            unreadable = _CUT_OPENING.fullmatch(text, start) or _CLOSING_TAG_AT_END.search(text, max(len(text) - 99, 0))
            leak.broken = bool(is_meant and unreadable)
            return (len(text), True) if leak.broken else (start, False)
        block = self._with_neighbours(blocks[0], text)
        schemas = [self._schema_of and self._schema_of(call.name) for call in block.calls]
        if schemas[0] is None:
            leak.undeclared = True
            return block.end if block.is_whole else len(text), False
        if block.is_whole:
            is_last = _BLANK.fullmatch(text, block.end)
            is_meant = not is_code and (is_last or (opens_line and _NEXT_LINE.match(text, block.end)))
        else:
            is_quoted = is_code or line.count("`") % 2 or line.count('"') % 2
            is_meant = not is_quoted and (opens_line or _NO_PROSE.match(text, block.end))
        if not is_meant:
            return block.end, False
        if not (block.is_whole and all(schemas)):
            leak.broken = True
            return len(text), True
        leak.calls += [(call.name, call.as_json(s)) for call, s in zip(block.calls, schemas, strict=True) if s]
        return block.end, True

    def _with_neighbours(self, block: Block, text: str) -> Block:
        """Blocks with nothing between them are quoted, or meant, together."""
        while block.is_whole:
            following = next(filter(None, (read_block(FORMS[name], text, block.end) for name in self._forms)), None)
            if following is None:
                break
            block.calls += following.calls
            block.end, block.is_whole = following.end, following.is_whole
        return block


def without_closing_tags(arguments: str) -> str:
    """Arguments that end in closing tags, where at most their last brace should be."""
    if not (tags := _TAGS_FOR_BRACE.search(arguments, max(len(arguments) - 200, 0))):
        return arguments
    return next(filter(is_json_object, (arguments[: tags.start()] + brace for brace in ("", "}"))), arguments)
