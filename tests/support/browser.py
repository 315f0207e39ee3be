"""Fixtures that drive the system's Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
# Each window would load its address bar's pop-ups as two more pages. The switch replaces Playwright's own,
# so the rest repeats what matters of that.
DISABLED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,AimEnabled,LensOverlay,MediaRouter,"
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,PaintHolding,OptimizationHints,PreconnectToSearch,"
    "NetworkTimeServiceQuerying,DestroyProfileOnBrowserClose,AvoidUnnecessaryBeforeUnloadCheckSync"
)


def find_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


# Not for the whole session: Playwright holds an event loop, which other tests must not meet.
@pytest.fixture(scope="module")
def browser():
    if (path := find_chromium()) is None:
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=path, args=[f"--disable-features={DISABLED}", "--disable-gpu"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Open a URL in a fresh profile. A script error or a breach of the content policy fails the test."""
    contexts, problems = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def open_url(url, *, width=1366, height=768, scale=1.0):
        context = browser.new_context(viewport={"width": width, "height": height}, device_scale_factor=scale)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", note)
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert not problems
