from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

FINDS = sorted((Path(__file__).parents[2] / "fixtures" / "fuzz").iterdir())


@pytest.mark.parametrize("find", FINDS, ids=lambda path: path.name)
def test_what_fuzzing_found_stays_mended(find):
    TARGETS[find.name.partition("-")[0]](find.read_bytes())
