"""A credit officer's job in a real browser, by keyboard and at a phone's width."""

from playwright.sync_api import expect

from tests.api import answer
from tests.lending.lending import RISKY


def press(page, role, name):
    page.get_by_role(role, name=name, exact=True).press("Enter")


def test_a_phone_shows_the_last_column_of_fairness_and_of_the_challenger(signed_in, veteran):
    signed_in.set_viewport_size({"width": 390, "height": 800})
    for section in "fairness", "challenger":
        signed_in.goto(f"/console/deployments/{veteran.name}/{section}")
        hidden = signed_in.locator(".scroll").evaluate_all(
            "all => all.map(e => e.scrollWidth - e.clientWidth)"
        )
        assert set(hidden) == {0}


def test_from_the_curve_to_a_review_and_a_rollback(signed_in, client, lender, tree):
    page = signed_in
    page.set_viewport_size({"width": 390, "height": 800})
    lender.deploy(tree)
    page.goto(f"/console/deployments/{lender.name}/policy")
    press(page, "link", "Edit as a new version")
    page.get_by_role("slider", name="Approve below").press("Home")
    table = answer(client.get(f"/v1/models/{tree['id']}/cutoffs"))
    strictest = table["items"][0]["approve_below"]
    expect(page.get_by_role("textbox", name="Approve below")).to_have_value(str(strictest))

    page.get_by_role("textbox", name="Decline from").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_be_focused()
    expect(page.get_by_role("region", name="Changes")).to_contain_text("Cutoffs: decline from")
    page.get_by_role("button", name="Switch to this version").dblclick()
    expect(page.locator(".lead")).to_contain_text("Version 2 has been deciding")
    assert answer(client.get(lender.url))["policy"]["approve_below"] == strictest

    reference = "7f3c9a1e52b84d079c66" * 4
    decision = lender.decide(RISKY, reference=reference)
    page.goto(f"/console/deployments/{lender.name}")
    box = page.locator("tbody .status").bounding_box()
    assert box["x"] + box["width"] <= 390
    press(page, "link", reference)
    page.get_by_role("radio", name="Decline").press("Space")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    page.get_by_label("Note").fill("The employer is unknown")
    press(page, "button", "Record the review")
    expect(page.get_by_role("heading", name="The review")).to_be_visible()
    [reviewed] = lender.search()
    assert [each["code"] for each in reviewed["review"]["reasons"]] == [decision["reasons"][0]["code"]]

    page.goto(f"/console/deployments/{lender.name}/policy")
    press(page, "link", "Roll back")
    page.get_by_label("Why").press("Enter")
    expect(page.locator(".lead")).to_contain_text("Version 1 has been deciding")
    press(page, "link", "Validation report")
    expect(page.get_by_role("heading", name="Rolled back to version 1")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
