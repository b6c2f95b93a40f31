"""The web page in headless Chromium. The arguments are the name of a check, and the page's URL.

With VULCAN_SCREENSHOTS set to a folder, it saves what it sees there.
"""

import os
import shutil
import sys

from playwright.sync_api import expect, sync_playwright

CHECK, URL = sys.argv[1:]
MARKUP = "<img src=x onerror=alert(1)></script><script>alert(2)</script>"
expect.set_options(timeout=60_000)


def look(page, name):
    assert page.locator("main img, main script, main iframe").count() == 0
    if folder := os.environ.get("VULCAN_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def node(page, name):
    return page.locator(f".node:has(> a[href='#/dag/{name}'])")


def graph_with_lineage(page):
    page.get_by_label("Search").fill("totals")
    page.keyboard.press("Enter")
    expect(page.locator("aside")).to_contain_text(MARKUP)
    node(page, "other.totals").locator(".column", has_text="total").click()
    lit = page.locator(".column.lit")
    expect(lit).to_have_count(3)
    assert [link.get_attribute("href").split("/")[-1] for link in lit.all()] == ["amount", "amount", "total"]
    expect(node(page, "store.lines")).to_have_class("node  dim")
    look(page, "lineage")


def the_file_shows_the_graph(page):
    graph_with_lineage(page)
    expect(page.get_by_text("Open the model's page")).to_have_count(0)


def the_page_shows_models_and_activity(page):
    page.get_by_label("Token").fill("not the token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That was not the token.")
    page.get_by_label("Token").fill("open sesame")
    page.keyboard.press("Enter")
    graph_with_lineage(page)

    page.get_by_text("Open the model's page").click()
    expect(page.locator(".description")).to_have_text(MARKUP)
    expect(card(page, "Definition")).to_contain_text("sum(amount) AS total")
    expect(card(page, "Versions").locator("tbody tr")).to_have_count(2)
    look(page, "model")

    page.get_by_role("link", name="store.orders").click()
    expect(page.locator(".month .day.built")).to_have_count(4)
    expect(page.locator(".day[title^='2026-01-05']")).to_have_class("day missing")
    trend = card(page, "Checks").locator(".chart").first
    expect(trend.locator(".point")).to_have_count(2)
    assert trend.evaluate("chart => chart.data[0].y") == [2, 4]
    card(page, "Profiles").get_by_label("Column").select_option("amount")
    expect(card(page, "Profiles").locator("h3", has_text="max")).to_have_count(1)
    expect(card(page, "Profiles").locator(".point").first).to_be_visible()
    page.set_viewport_size({"width": 1280, "height": 1700})
    look(page, "calendar")
    page.set_viewport_size({"width": 1280, "height": 800})

    page.get_by_role("link", name="Activity").click()
    problems = card(page, "Errors and failing rows")
    expect(problems).to_contain_text("the audit forall failed on other.broken")
    expect(problems.locator("td")).to_have_text(MARKUP)
    expect(page.locator(".chart").first.locator(".point")).to_have_count(4)
    look(page, "timeline")
    page.get_by_role("link", name="run 2").click()
    expect(problems.locator("td").first).to_have_text("4")


def the_explorer_draws_a_query(page):
    page.get_by_role("link", name="Metrics").click()
    page.get_by_label("orders.revenue", exact=True).check()
    expect(page.locator("td")).to_have_text(["1500"])
    page.get_by_label("customers.name").check()
    expect(page.locator("td")).to_have_text(["NULL", "800", "<b>x</b>", "400", "ann", "300"])
    expect(page.locator(".bars .point")).to_have_count(3)
    expect(page.locator(".xtick text")).to_have_text(["NULL", "<b>x</b>", "ann"])
    expect(page.locator(".sql")).to_contain_text('"store"."orders"')
    look(page, "explorer")
    page.get_by_label("Metric", exact=True).select_option("paid_revenue")
    expect(page.locator("td")).to_have_text(["2026-01-01T00:00:00", "1300"])
    page.get_by_label("Granularity").select_option("day")
    expect(page.locator(".scatterlayer .point")).to_have_count(3)
    page.reload()
    expect(page.locator(".scatterlayer .point")).to_have_count(3)
    expect(page.get_by_label("orders.revenue", exact=True)).to_be_checked()
    look(page, "metric")


def two_thousand_models_can_be_searched(page):
    expect(page.locator(".node")).to_have_count(2000)
    look(page, "large")
    page.get_by_label("Search").fill("m1234")
    page.keyboard.press("Enter")
    expect(page.locator(".node.chosen .name")).to_have_text("big.m1234")
    expect(page.locator(".node.chosen")).to_be_in_viewport()
    # Two parents and two children, and three of each a step further.
    expect(page.locator(".node")).to_have_count(11)
    look(page, "large_chosen")
    page.locator(".node.chosen .column", has_text="id").click()
    expect(page.locator(".column.lit")).to_have_count(40)


with sync_playwright() as playwright:
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda said: said.type == "error" and "401" not in said.text and faults.append(said.text))
    page.on("request", lambda request: request.url.startswith((URL, "data:")) or faults.append(request.url))
    page.goto(URL)
    try:
        globals()[CHECK](page)
    finally:
        print(faults)
    assert not faults
