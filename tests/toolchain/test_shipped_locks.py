"""The locks that come with sourcekiln are read by a short cut, which must change nothing."""

from pathlib import Path

import pytest

import sourcekiln
from sourcekiln.model.lock import read_lock
from sourcekiln.toolchain.packages import shipped_pool

PACKAGE = Path(sourcekiln.__file__).parent


@pytest.mark.parametrize("lock", sorted(str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.lock")))
def test_each_toolchain_is_found_as_in_the_whole_file(lock):
    path = PACKAGE / lock
    pools = read_lock(path)
    assert pools
    for specs in (some for pool in pools for some in (pool.specs, pool.specs[:1], pool.specs[-1:])):
        first = next(pool for pool in pools if set(specs) <= set(pool.specs))
        assert shipped_pool(path.stem, specs, [path.parent]) == first
    assert shipped_pool(path.stem, [pools[0].specs[0][:-1]], [path.parent]) is None
