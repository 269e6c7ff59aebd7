"""Tells whether a reply ends by announcing a step, as in "Now I will run the tests.", or is a real ending.

Only the end of the text counts, since an answer may well begin with "I'll work it out". A wrong yes costs a call to
the model, and may prompt a step for which it was right to wait. A wrong no leaves the turn as it would have been
anyway. So a doubtful text is an ending.
"""

import re

from godex_py.bridge.stalls import chinese, english

_TAIL_LENGTH = 1500  # the characters that are read, which bounds the time for a text of any length
_LONGEST_SENTENCE = 300  # likewise for the patterns that judge one sentence
_LANGUAGES = (english, chinese)

_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
_CODE_BLOCK_MARK = "[code block]"
# Code and quotations are not the model's own words to the user, and their punctuation ends no sentence.
_QUOTATION = re.compile(r'`[^`\n]*`|"[^"\n]*"|“[^“”\n]*”|「[^「」\n]*」')
_LIST_ITEM = re.compile(r"(?:[-•+]\s|\d+(?:[.)]\s|、))")
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[。！？])")
_QUESTION = re.compile(r"\?(?!\w)|？")
_YOU = re.compile(r"\b(?:your?|(?:should|shall|may|can) I)\b|[你您]", re.IGNORECASE)
_WORD = re.compile(r"\w")
_COLONS = (":", "：")


def is_announcement(text: str) -> bool:
    """Whether the text ends by saying what its writer does next, and needs nothing from the user for that."""
    lines = _last_lines(text)
    if not lines:
        return False
    # A list or a code block belongs to the line that introduces it.
    last_prose = len(lines) - 1
    while last_prose > 0 and (lines[last_prose] == _CODE_BLOCK_MARK or _LIST_ITEM.match(lines[last_prose])):
        last_prose -= 1
    pieces = _SENTENCE_END.split(lines[last_prose])
    sentences = [piece[:_LONGEST_SENTENCE] for piece in pieces if _WORD.search(piece)]
    if not sentences:
        return False

    if last_prose == len(lines) - 1:
        announces = _ends_in_step(sentences)
    elif lines[last_prose + 1] == _CODE_BLOCK_MARK:
        announces = _states_step(sentences[-1])
    else:
        announces = any(language.introduces_steps(sentences[-1]) for language in _LANGUAGES)
    return announces and not _turns_to_user(lines, last_prose)


def _last_lines(text: str) -> list[str]:
    """The last lines that say something, without emphasis, and with a placeholder for each piece of code or quote."""
    text = _CODE_BLOCK.sub(f"\n{_CODE_BLOCK_MARK}\n", text)[-_TAIL_LENGTH:]
    text = _QUOTATION.sub("X", text).replace("\n* ", "\n- ").replace("*", "").replace("’", "'")
    return [line.strip() for line in text.splitlines() if _WORD.search(line)]


def _ends_in_step(sentences: list[str]) -> bool:
    last = sentences[-1]
    if _states_step(last) or last.endswith(_COLONS):  # after a colon, something was meant to follow
        return True
    if len(sentences) > 1 and any(language.is_aside(last) for language in _LANGUAGES):
        return _states_step(sentences[-2])
    return False


def _states_step(sentence: str) -> bool:
    return any(language.states_step(sentence) for language in _LANGUAGES)


def _turns_to_user(lines: list[str], last_prose: int) -> bool:
    """Whether the end of the text asks the user something, or makes the step depend on them."""
    # What is asked of the user may stand before the promise: in the line above it, or in a list and its first line.
    first = max(last_prose - 1, 0)
    while first > 0 and _LIST_ITEM.match(lines[first]):
        first -= 1
    ending = "\n".join(lines[first:])
    return _asks_user(ending) or any(language.waits_on_user(ending) for language in _LANGUAGES)


def _asks_user(text: str) -> bool:
    """Whether the text has a question, other than one that its writer sets out to answer."""
    before, *after_questions = _QUESTION.split(text)
    if after_questions and _YOU.search(before):
        return True
    return not all(any(language.looks_up_answer(after) for language in _LANGUAGES) for after in after_questions)
