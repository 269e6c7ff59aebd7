"""Has pytest explain the assertions in this folder's helpers."""

import pytest

pytest.register_assert_rewrite("tests.apis.hosts", "tests.recovery.three_turns")
