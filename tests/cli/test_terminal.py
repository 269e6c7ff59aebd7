"""Tables and shortened text are measured in terminal columns, of which a Chinese character fills two."""

import subprocess
import sys

import pytest

from godex_py.cli.terminal import cut_to_width, format_row, print_table, truncate


def test_a_table_lines_up_wide_and_combining_characters(capsys):
    print_table([("天气", "wide"), ("abcde", "ascii"), ("e\u0301", "combining"), ("🙂", "emoji"), (None, "blank")])
    assert capsys.readouterr().out.splitlines() == [
        "天气   wide",
        "abcde  ascii",
        "e\u0301      combining",
        "🙂     emoji",
        "       blank",
    ]


def test_a_table_measures_a_control_character_as_its_escape(capsys):
    print_table([("天\n", "a"), ("x", "b")])
    assert capsys.readouterr().out.splitlines() == ["天\\u000a  a", "x         b"]


def test_a_cell_that_is_wider_than_its_column_is_kept_whole():
    assert format_row(["天气预报", "天", "end"], [4, 4, 0]) == "天气预报  天    end"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, ""),
        ("abcdefgh", "abcdefgh"),
        ("abcdefghi", "abcde..."),
        ("天气预报", "天气预报"),
        ("天气预报a", "天气..."),
        ("a天气预报", "a天气..."),
        ("天\n气\n预报", "天\n气..."),
        ("\u200b" * 100, "\u200b" * 5 + "..."),
    ],
)
def test_text_is_truncated_to_eight_columns(text, expected):
    assert truncate(text, 8) == expected


def test_a_wide_character_that_only_half_fits_is_left_out():
    assert cut_to_width("天气预报", 5) == "天气"


def test_ascii_text_does_not_import_the_width_tables():
    script = """
import sys
from godex_py.cli.terminal import print_table, truncate

print_table([(truncate("long enough to cut", 8), "b")])
print("wcwidth" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == ["long ...  b", "False"]
