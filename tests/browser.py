"""Headless Chromium on a page of the player, for the tests and for benchmarks/player.py."""

import os
import shutil

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1440,1000"
)


def missing():
    """Why no browser can be driven, or nothing."""
    lacking = [name for name in ("chromium", "chromedriver") if not shutil.which(name)]
    return f"needs {' and '.join(lacking)} on PATH" if lacking else ""


def start(*flags, **preferences):
    """With both programs named, Selenium neither downloads nor reports anything."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as which it starts in no sandbox
    for flag in (*FLAGS.split(), *flags, *["--no-sandbox"] * is_root):
        options.add_argument(flag)
    options.add_experimental_option("prefs", preferences)
    options.timeouts = {"pageLoad": 60_000}  # milliseconds
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def until(driver, condition):
    """Wait until a JavaScript expression holds and the page has drawn itself."""
    driver.execute_async_script(
        f"const done = arguments[0], poll = () => requestAnimationFrame(({condition}) "
        "? () => requestAnimationFrame(done) : poll); poll();"
    )


def new_tab(driver, script=""):
    """Replace the tab, which runs `script` before any page.

    The driver now and then waits forever for a navigation away from a page, so none is made.
    """
    old = driver.current_window_handle
    driver.switch_to.new_window("tab")
    driver.execute_cdp_cmd("Target.closeTarget", {"targetId": old})
    driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": script})


def load(driver, path, address="", script=""):
    new_tab(driver, script)
    driver.get(path.absolute().as_uri() + address)
    until(driver, "document.body.classList.contains('ready')")
