import pytest

from tests.methods.worlds import random_world


@pytest.fixture(params=range(12))
def world(request):
    return random_world(request.param)
