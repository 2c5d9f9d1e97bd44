"""What a person sees. An element may be in the DOM, and "visible" to Playwright, yet cut off or covered."""

from playwright.sync_api import expect

from tests.support.stack import wait_for

PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 720}

_CUT_OFF = "one => [one, ...one.querySelectorAll('*')].some(e => e.clientWidth + 1 < e.scrollWidth)"


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def job_rows(page):
    return page.get_by_role("table", name="Jobs", exact=True).locator("tbody tr")


def box(locator):
    """Its `x`, `y`, `width` and `height` in the window, and its `right`, `bottom` and `centre`."""
    expect(locator).to_be_visible()
    found = locator.bounding_box()
    x, y, width, height = (found[name] for name in ("x", "y", "width", "height"))
    return found | {"right": x + width, "bottom": y + height, "centre": (x + width / 2, y + height / 2)}


def in_view(locator):
    """Waits until all of it shows with no scrolling, of the window or of a box, and none of its text is cut."""
    expect(locator).to_be_in_viewport(ratio=0.99)
    assert not locator.evaluate(_CUT_OFF), f"{locator} has text that is cut off"


def point_at(locator):
    locator.scroll_into_view_if_needed()
    locator.page.mouse.move(*box(locator)["centre"])


def click_at(locator):
    """Clicks where it is drawn, and so hits whatever is on top there."""
    locator.scroll_into_view_if_needed()
    locator.page.mouse.click(*box(locator)["centre"])


def fits_window(page):
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= page.viewport_size["width"], f"{page.url} is {width} px wide"


def scrolled_to(page, top):
    wait_for(lambda: abs(page.evaluate("scrollY") - top) < 2, timeout=60, what=f"the window to be at {top}")
