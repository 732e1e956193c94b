"""The console's main job in stock Firefox, by keyboard. `make test-firefox` runs this file.

It uses Mozilla's Marionette, since Playwright sends commands that Firefox ESR doesn't know.
"""

import shutil
import signal

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import JavascriptException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.api import to_csv
from tests.servers import ADMIN_KEY, free_port
from tests.web.books import plain_book


class Tab:
    def __init__(self, firefox):
        self.firefox = firefox

    def run(self, script):
        return self.firefox.execute_script(f"return {script}", sandbox=None)

    def wait(self, script):
        patience = Wait(self.firefox, timeout=30, ignored_exceptions=JavascriptException)
        patience.until(lambda _: self.run(script), message=script)

    def wait_for_text(self, text, within="document.querySelector('main')"):
        self.wait(f"document.readyState === 'complete' && {within}.innerText.includes({text!r})")

    def type(self, control, *keys):
        self.firefox.find_element(By.ID, control).send_keys(*keys)

    def press(self, label):
        self.firefox.find_element(By.XPATH, f"//*[self::a or self::button][.='{label}']").send_keys(
            Keys.ENTER
        )


@pytest.fixture
def tab(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.fail("Install Firefox.")
    log = str(tmp_path / "firefox.log")
    firefox = Marionette(bin=program, app="fxdesktop", port=free_port(), headless=True, gecko_log=log)
    firefox.start_session()
    yield Tab(firefox)
    firefox.cleanup()


def test_the_main_job_outlasts_stop_back_and_the_end_of_the_session(tab, start_server, tmp_path):
    server, book = start_server(), tmp_path / "book.csv"
    book.write_bytes(to_csv(plain_book()))
    tab.firefox.navigate(f"{server.url}/console/datasets")
    tab.type("key", ADMIN_KEY, Keys.ENTER)
    tab.wait_for_text("No datasets yet")

    tab.type("file", str(book))
    server.process.send_signal(signal.SIGSTOP)  # no answer comes
    try:
        for stop in lambda: tab.run("window.stop()"), lambda: tab.press("Stop"):
            tab.press("Upload")
            tab.wait_for_text("Sending and reading the file")
            stop()
            tab.wait_for_text("No answer came", "document.activeElement")
    finally:
        server.process.send_signal(signal.SIGCONT)
    tab.press("Upload")
    tab.wait_for_text("How it was read")

    tab.press("Train a model")
    tab.wait_for_text("On the 400 rows")
    tab.type("target", "y")
    tab.wait_for_text("Positive class")
    assert tab.run("document.activeElement.id") == "target"
    tab.type("name", "by keyboard", Keys.ENTER)
    tab.wait_for_text("80 holdout rows")
    tab.firefox.go_back()
    tab.wait("document.getElementById('name').value === 'by keyboard'")
    tab.firefox.go_forward()

    tab.press("Try an applicant")
    tab.wait_for_text("A blank is a missing value")
    for control, typed in ("f-income", "12,5"), ("f-debt", "90"):
        tab.firefox.find_element(By.ID, control).clear()
        tab.type(control, typed)
    tab.press("Predict")
    tab.wait("document.activeElement.id === 'answer'")
    tab.wait_for_text("Predicted y\nbad")
    tab.press("Find changes")
    tab.wait_for_text("in place of 12.5", "document.activeElement")
    tab.press("Overview")
    tab.wait_for_text("Columns left out")
    tab.firefox.go_back()
    tab.wait_for_text("in place of 12.5")

    tab.firefox.delete_all_cookies()
    tab.press("Predict")
    tab.wait_for_text("Your session has ended", "document.activeElement")
    assert tab.run("document.getElementById('f-income').value") == "12,5"
