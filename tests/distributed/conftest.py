import pytest

from labelkit.distributed.cluster import connect


@pytest.fixture(scope="module")
def client():
    with connect("local", n_workers=2, memory_limit="2GB") as client:
        yield client
