"""Replays each input with which fuzzing once broke a target."""

from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

FINDS = sorted((Path(__file__).parents[2] / "fixtures" / "fuzz").iterdir())


@pytest.mark.parametrize("find", FINDS, ids=lambda path: path.name)
def test_what_fuzzing_found_stays_fixed(find):
    target_name = find.name.partition("-")[0]
    TARGETS[target_name](find.read_bytes())
