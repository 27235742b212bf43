"""The report in a real browser. `make test-browser` runs this."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tenfold
from support.explained import attention, marked_up

SCREENSHOTS = Path(__file__).parents[2] / "build" / "screenshots"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TABS = ["Kernels", "Fusion", "Traced", "Optimized", "Fused", "LLVM", "Assembly"]


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "Install Chromium, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """It must neither report an error nor ask for any file."""
    page, problems = browser.new_page(viewport={"width": 1440, "height": 900}), []
    for event in ("pageerror", "console", "request"):
        page.on(event, lambda problem: problems.append(problem))
    yield page
    page.close()
    assert problems == []


@pytest.fixture(scope="module")
def report():
    return tenfold.compile(attention).lower(*[tenfold.Spec((512, 64), np.float32)] * 3).explain()


def source_line(page, text):
    return page.locator("aside .row", has_text=text)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 1440), ("light", 700)])
def test_a_line_stays_marked_in_each_view(page, report, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    page.set_content(report.html)
    source_line(page, "np.exp(").click()
    for tab in TABS:
        page.get_by_role("tab", name=tab).click()
        expect(page.locator("section:visible .kept").first).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.screenshot(path=SCREENSHOTS / f"{tab.lower()}-{scheme}-{width}.png")


def test_each_view_is_whole_without_scripts(browser, report):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.set_content(report.html)
        page.screenshot(path=SCREENSHOTS / "without-scripts.png")
        expect(page.locator("section:visible")).to_have_count(len(TABS))
        assert page.evaluate(
            "[...document.querySelectorAll('section')].every(x => x.scrollHeight <= x.offsetHeight)"
        )


def test_links_lead_both_ways(page, report):
    page.set_content(report.html)
    page.get_by_role("tab", name="Traced").click()
    source_line(page, "np.tanh(").hover()
    expect(page.locator("#traced .pointed", has_text="ten.tanh")).to_have_count(1)
    expect(page.locator("#traced .pointed", has_text="ten.exp")).to_have_count(0)
    page.locator("#traced .row", has_text="ten.exp").click()
    expect(page.locator("aside .kept")).to_contain_text(["np.exp("])
    page.locator("#traced .row", has_text="ten.exp").click()
    expect(page.locator(".kept")).to_have_count(0)


def test_a_refusal_marks_its_two_steps(page, report):
    page.set_content(report.html)
    page.get_by_role("tab", name="Fusion").click()
    page.locator(".refusals li").first.press("Enter")
    expect(page.locator(".graph > .kept")).to_have_count(2)


def test_text_fits_its_boxes(page, report):
    page.set_content(report.html)
    page.get_by_role("tab", name="Fusion").click()
    overflows = """texts => texts.filter(
        text => text.getBBox().width > text.parentNode.querySelector("rect").getBBox().width
    ).map(text => text.textContent)"""
    assert page.locator(".graph text").evaluate_all(overflows) == []


def test_names_stay_text_in_a_notebooks_frame(page):
    report = tenfold.compile(marked_up).lower({"<b>key</b>": np.ones(3)}).explain(measure=False)
    page.set_content(report._repr_html_())
    frame = page.frame_locator("iframe")
    expect(frame.locator("aside")).to_contain_text("</div></script><img src=x")
    frame.get_by_role("tab", name="Traced").click()
    expect(frame.get_by_text("</style><i>name</i>").last).to_be_visible()
    expect(frame.locator("img, i")).to_have_count(0)
