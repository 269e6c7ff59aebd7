"""Tells whether a reply ends by announcing a step, as in "Now I will run the tests.", or is a real ending.

Only the end of the text counts, since an answer may well begin with "I'll work it out". A wrong yes costs a call to
the model, and may prompt a step for which it was right to wait. A wrong no leaves the turn as it would have been
anyway. So a doubtful text is an ending.
"""

import re
from collections.abc import Iterator
from itertools import islice

from godex_py.bridge.stalls import chinese, english

_TAIL_LENGTH = 1500  # the characters that are read, which bounds the time for a text of any length
_LONGEST_SENTENCE = 300  # likewise for the patterns that judge one sentence
_LANGUAGES = (english, chinese)

_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
_CODE_BLOCK_MARK = "[code block]"
# Code and quotations are not the model's own words to the user, and their punctuation ends no sentence.
_QUOTATION = re.compile(r'`[^`\n]*`|"[^"\n]*"|“[^“”\n]*”|「[^「」\n]*」')
_LIST_ITEM = re.compile(r"(?:[-•+]\s|\d+(?:[.)]\s|、))")
_SENTENCE_END = re.compile(r"[.!?…。！？](?:\s+|(?<=[。！？]))")
_QUESTION = re.compile(r"\?(?!\w)|？")
_YOU = re.compile(r"\b(?:your?|(?:should|shall|may|can) I)\b|[你您]", re.IGNORECASE)
_WORD = re.compile(r"\w")
_COLONS = (":", "：")


def is_announcement(text: str) -> bool:
    """Whether the text ends by saying what its writer does next, and needs nothing from the user for that."""
    lines = _lines_from_end(text)
    # A list or a code block belongs to the line that introduces it.
    ending: list[str] = []
    for line in lines:
        ending.insert(0, line)
        if line != _CODE_BLOCK_MARK and not _LIST_ITEM.match(line):
            break
    sentences = _last_two_sentences(ending[0]) if ending else []
    if not sentences:
        return False

    if len(ending) == 1:
        announces = _ends_in_step(sentences)
    elif ending[1] == _CODE_BLOCK_MARK:
        announces = _states_step(sentences[-1])
    else:
        announces = any(language.introduces_steps(sentences[-1]) for language in _LANGUAGES)
    return announces and not _turns_to_user(ending, lines)


def _lines_from_end(text: str) -> Iterator[str]:
    """The lines that say something, the last first, without emphasis, and with placeholders for code and quotations."""
    if "```" in text:
        text = _CODE_BLOCK.sub(f"\n{_CODE_BLOCK_MARK}\n", text)
    for line in reversed(text[-_TAIL_LENGTH:].replace("\n* ", "\n- ").splitlines()):
        plain = _QUOTATION.sub("X", line).replace("*", "").replace("’", "'").strip()
        if _WORD.search(plain):
            yield plain


def _last_two_sentences(line: str) -> list[str]:
    sentences = filter(_WORD.search, reversed(_SENTENCE_END.split(line)))
    return [sentence[:_LONGEST_SENTENCE] for sentence in islice(sentences, 2)][::-1]


def _ends_in_step(sentences: list[str]) -> bool:
    last = sentences[-1]
    if _states_step(last) or last.endswith(_COLONS):  # after a colon, something was meant to follow
        return True
    if len(sentences) > 1 and any(language.is_aside(last) for language in _LANGUAGES):
        return _states_step(sentences[-2])
    return False


def _states_step(sentence: str) -> bool:
    return any(language.states_step(sentence) for language in _LANGUAGES)


def _turns_to_user(ending: list[str], earlier_lines: Iterator[str]) -> bool:
    """Whether the end of the text asks the user something, or makes the step depend on them."""
    # What is asked of the user may stand before the promise: in the line above it, or in a list and its first line.
    text = "\n".join(ending)
    for line in earlier_lines:
        text = f"{line}\n{text}"
        if not _LIST_ITEM.match(line):
            break
    return _asks_user(text) or any(language.waits_on_user(text) for language in _LANGUAGES)


def _asks_user(text: str) -> bool:
    """Whether the text has a question, other than one that its writer sets out to answer."""
    before, *after_questions = _QUESTION.split(text)
    if after_questions and _YOU.search(before):
        return True
    return not all(any(language.looks_up_answer(after) for language in _LANGUAGES) for after in after_questions)
