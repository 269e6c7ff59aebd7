"""What a bounded cache evicts, and who can find its entries."""

from godex_py.util.cache import BoundedCache


def test_the_least_recently_used_entry_makes_room():
    cache = BoundedCache(10)
    cache.put("ann", "a", "first", 5)
    cache.put("ann", "b", "second", 5)
    cache.get("ann", "a")
    cache.put("ann", "c", "third", 5)
    assert cache.get("ann", "a") == "first"
    assert cache.get("ann", "b") is None


def test_a_value_past_the_budget_removes_only_the_one_that_it_replaces():
    cache = BoundedCache(10)
    cache.put("ann", "a", "first", 5)
    cache.put("ann", "b", "second", 5)
    cache.put("ann", "b", "too large", 11)
    assert cache.get("ann", "a") == "first"
    assert cache.get("ann", "b") is None


def test_an_owner_sees_only_its_own_keys_with_the_last_put_first():
    cache = BoundedCache(10)
    for owner, key in [("ann", "a"), ("ann", "b"), ("bob", "c"), ("ann", "a")]:
        cache.put(owner, key, "value", 1)
    assert cache.newest_first("ann") == ["a", "b"]
    assert cache.get("bob", "a") is None
