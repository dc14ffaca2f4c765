"""The rules for ids, against a plain list."""

import numpy as np
import pytest

from simkern._ids import as_ids, assign_ids, present_ids, remove_ids


@pytest.mark.parametrize(
    "ids", [[3], 3, {3}, range(3, 4), np.uint64([3]), np.int8(3), np.array([3], object), {3: 0}]
)
def test_any_collection_of_integers_will_do(ids):
    np.testing.assert_array_equal(as_ids(ids), np.int64([3]), strict=True)


def test_large_ids_of_mixed_types_are_not_rounded():
    assert as_ids([np.uint64(2**63 - 1), np.int64(1)]).tolist() == [2**63 - 1, 1]


@pytest.mark.parametrize("ids", [[1.0], [True], "12", None, [-1], [1, 2**63], [2**70], [[1]]])
def test_other_values_are_refused(ids):
    with pytest.raises((TypeError, ValueError), match="ids must"):
        as_ids(ids)


def test_counting_stops_at_the_last_id():
    last, next_id = assign_ids(None, 2, [], 2**63 - 2)
    assert last.present().tolist() == [2**63 - 2, 2**63 - 1]
    assert assign_ids(None, 0, [last], next_id)[0].n_rows == 0
    with pytest.raises(ValueError, match="ids must be given"):
        assign_ids(None, 1, [last], next_id)


@pytest.mark.parametrize("seed", range(5))
def test_any_history_agrees_with_a_list(seed):
    rng = np.random.default_rng(seed)
    held, next_id, expected, used = [], 0, [], {-1}
    for _ in range(150):
        some = rng.integers(0, next_id + 9, rng.integers(5)).tolist()
        action = rng.choice(["count", "own", "remove"])
        if action == "remove" and not set(some) <= set(expected):
            with pytest.raises(ValueError, match="not in the index"):
                remove_ids(some, held)
        elif action == "remove":
            held, expected = remove_ids(some, held), [i for i in expected if i not in some]
        elif action == "own" and len(set(some) - set(expected)) < len(some):
            with pytest.raises(ValueError, match=r"already|more than once"):
                assign_ids(some, len(some), held, next_id)
        else:
            new, next_id = assign_ids(some if action == "own" else None, len(some), held, next_id)
            if action == "count":
                some = [max(used) + 1 + i for i in range(len(some))]
            if some:
                assert new.at(np.arange(-1, len(some))).tolist() == [-1, *some]
            held, expected, used = [*held, new], expected + some, used | set(some)
        assert present_ids(held).tolist() == expected
        assert sum(segment.n_live for segment in held) == len(expected)
