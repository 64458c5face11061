import pytest

from tests.server.support import start_server as start_server
from tests.support import run


@pytest.fixture
def audit_directory(tmp_path, blob_votes, monkeypatch):
    """The output of an audit that was run with relative paths."""
    monkeypatch.chdir(tmp_path)
    blob_votes.to_csv("votes.csv", index=False)
    assert run("audit", "votes.csv", "--out", "out").exit_code == 0
    return tmp_path / "out"
