"""The comparison itself: if it let everything through, the other tests would not notice."""

from release import documents, promises


def broken_keys(released, today):
    return promises.broken(documents.json_keys("t", released), documents.json_keys("t", today))


def test_additions_pass():
    assert broken_keys({"a": [{"b": 1}]}, {"a": [{"b": 1.5, "c": None}], "d": ""}) == []


def test_a_removal_is_named():
    assert broken_keys({"a": [{"b": 1}]}, {"a": [{"c": 1}]}) == ["t .a[].b: removed"]


def test_a_change_of_type_is_named():
    assert broken_keys({"a": []}, {"a": None}) == ["t .a: lost 'array', and now has ['null']"]
    assert broken_keys({"a": 1}, {"a": True}) == ["t .a: lost 'number', and now has ['boolean']"]


def test_a_demand_may_go_but_not_come():
    lenient, strict = {"f": set()}, {"f": {"requires x"}}
    assert promises.broken(strict, lenient) == []
    assert promises.broken(lenient, strict) == ["f: now requires x"]
    assert promises.broken({}, strict) == []
