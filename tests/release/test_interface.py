"""The releases' store paths, signatures and flags."""

import pytest

from tests.release import surface
from tests.release.archives import recorded


@pytest.mark.parametrize("name", recorded("v1", "paths"))
def test_a_study_plans_the_same_files(make_plan, root, name):
    study = surface.studies(root)[name]
    assert surface.by_rule(make_plan(**study).planned) == recorded("v1", "paths")[name]


@pytest.mark.parametrize("name", recorded("v2", "paths"))
def test_a_study_of_the_later_methods_plans_the_same_files(make_plan, name):
    released = recorded("v2", "paths")[name]
    assert surface.by_rule(make_plan(**released["study"]).planned) == released["paths"]


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_functions_and_commands_keep_their_parameters(release):
    today = surface.surface()
    for name, parameters in recorded(release, "surface").items():
        # One that was required may have become optional.
        required = {own[0] for own in parameters if own[2] is None}
        today[name] = [[*own[:2], None] if own[0] in required else own for own in today[name]]
        assert [own for own in parameters if own not in today[name]] == [], name
        in_order = [own for own in today[name] if own[1] not in ("option", "KEYWORD_ONLY")]
        before = [own for own in parameters if own[1] not in ("option", "KEYWORD_ONLY")]
        assert in_order[: len(before)] == before, name
        assert all(own in parameters or own[2] is not None for own in today[name]), name
