import pytest

from tests.support.browser import CHROMIUM, chromium
from tests.support.environment import require


@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM, "Chromium", "apt-get install chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def window(browser):
    """A tab costs half of what a window does. A blank one keeps the window open between tests."""
    with browser.new_context() as context:
        context.new_page()
        yield context


@pytest.fixture
def visit(window, pages):
    """Opens one of `pages`. Afterwards no script may have failed, broken the policy, or fetched anything."""
    page, problems = window.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))

    def go(name, address=""):
        page.goto((pages / f"{name}.html").as_uri() + address)
        return page

    yield go
    page.close()
    assert problems == []
