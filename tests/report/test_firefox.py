"""Storage and downloads in Firefox, since they differ between browsers."""

import shutil

import pandas as pd
import pytest

from tests.report.support import build_spot_check, write_review
from tests.support import skip_unless_ci

pytestmark = pytest.mark.xdist_group("browser")
driver = pytest.importorskip("marionette_driver", reason="marionette-driver is installed on Linux only")
By, Wait, Marionette = driver.By, driver.Wait, driver.marionette.Marionette


@pytest.fixture
def firefox(tmp_path):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        skip_unless_ci("Firefox is not on the PATH")
    preferences = {
        "browser.download.dir": str(tmp_path),
        "browser.download.folderList": 2,
        "network.dns.disabled": True,
    }
    log_path = str(tmp_path / "firefox.log")
    browser = Marionette(bin=executable, port=0, headless=True, prefs=preferences, gecko_log=log_path)
    try:
        browser.start_session()
        yield browser
    finally:
        browser.cleanup()


def test_decisions_persist_and_download_after_reload(firefox, tmp_path):
    write_review(tmp_path, ["ash", "élm"], spot_check=build_spot_check("a", "b"))
    firefox.navigate((tmp_path / "report.html").as_uri())
    firefox.find_element(By.ID, "desk").send_keys("21")
    firefox.find_element(By.ID, "spot-check").click()
    firefox.find_element(By.ID, "desk").send_keys("k2")
    firefox.refresh()
    Wait(firefox, timeout=30).until(lambda _: firefox.find_element(By.ID, "progress").text)
    assert firefox.find_element(By.ID, "progress").text == "1 checked, 1 skipped"

    firefox.find_element(By.ID, "download").click()
    path = tmp_path / "decisions.csv"
    Wait(firefox, timeout=30).until(lambda _: path.exists() and path.stat().st_size)
    rows = pd.read_csv(path, dtype=str, keep_default_na=False).to_numpy().tolist()
    assert rows == [["q0", "élm", ""], ["q1", "ash", ""], ["a", "", "1"], ["b", "élm", "2"]]
