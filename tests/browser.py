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


def leave(driver):
    """The page renews its address on a timer, and the driver must not meet that while it leaves."""
    driver.execute_script("history.replaceState = () => {}")
    driver.get("about:blank")


def load(driver, path, address=""):
    leave(driver)
    driver.get(path.absolute().as_uri() + address)
    until(driver, "document.body.classList.contains('ready')")
