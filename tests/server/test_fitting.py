import pytest
from filelock import FileLock, Timeout

from labelkit.io.output.decision_log import Decision
from labelkit.io.output.staging import DIRECTORY_LOCK_FILE
from labelkit.server.fitting import Fitter
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.decisions import Decisions


def test_save_excludes_rerun_between_check_and_swap(audit_directory, monkeypatch):
    fitter, get_tables = Fitter(audit_directory), Audit._get_tables
    fitter.fit_decisions(Decisions((Decision("", "item-007", "cat"),)))

    def assert_locked_and_get_tables(audit):
        with pytest.raises(Timeout):
            FileLock(audit_directory / DIRECTORY_LOCK_FILE).acquire(blocking=False)
        return get_tables(audit)

    monkeypatch.setattr(Audit, "_get_tables", assert_locked_and_get_tables)
    fitter.save_result()
    assert (audit_directory / "reviewed.csv").is_file()
