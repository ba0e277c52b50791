"""Programs that were written against the release keep working."""

import pytest

from release import go_api, interfaces, promises


def check(lines):
    if lines:
        pytest.fail("This breaks programs written against the release:\n" + "\n".join(lines), pytrace=False)


@pytest.mark.parametrize("name", interfaces.ALL)
def test_the_interface_has_only_grown(name, tmp_path):
    today = interfaces.ALL[name](tmp_path)
    check(promises.broken(promises.load(name), today))


@pytest.mark.parametrize("stored", sorted(go_api.BASELINE.iterdir()), ids=lambda path: path.stem)
def test_the_go_api_has_only_grown(stored):
    check(go_api.broken(stored))
