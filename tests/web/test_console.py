"""The console and the docs page, in a browser."""

import re

from playwright.sync_api import expect

from tests.api import answer, to_csv
from tests.lending.lending import SAFE, Lender, book
from tests.servers import ADMIN_KEY
from tests.web.books import SCRIPT, plain_book

expect.set_options(timeout=60_000)

_UNLABELLED = """[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
  .filter(each => !each.labels.length).map(each => each.name)"""
_SMALLEST_TEXT = """Math.min(11, ...[...document.querySelectorAll("svg text")]
  .map(each => parseFloat(getComputedStyle(each).fontSize) * each.ownerSVGElement.getScreenCTM().a))"""


def press(page, name):
    """Press a button, and wait for the page that answers, whether it comes in place or not."""
    page.evaluate("document.querySelector('h1').id = 'before'")
    page.get_by_role("button", name=name, exact=True).click()
    page.locator("h1:not(#before)").wait_for()


def choose(page, label, value):
    """Choose from a list that draws its form again."""
    page.evaluate("document.querySelector('h1').id = 'before'")
    page.get_by_label(label, exact=True).select_option(value)
    page.locator("h1:not(#before)").wait_for()


def upload(page, content):
    page.locator("#file").set_input_files({"name": "book.csv", "mimeType": "text/csv", "buffer": content})
    press(page, "Upload")


def tile(page, label):
    return page.locator(".tiles > div", has=page.get_by_text(label, exact=True)).locator("dd")


def test_from_a_file_to_an_explained_prediction_and_a_comparison(signed_in, api):
    page = signed_in
    page.get_by_role("link", name="Upload a table").first.click()
    upload(page, to_csv(plain_book()).replace(b",", b";"))
    expect(page.locator(".facts")).to_contain_text("semicolon")
    dataset_id = page.url.rpartition("/")[2]
    page.get_by_role("link", name="Train a model").click()
    held = []
    page.route("**/train", lambda route: held.append(route), times=1)
    with page.expect_request("**/train"):
        page.get_by_label("Target", exact=True).select_option("y")
    page.get_by_label("Name", exact=True).fill("from the")  # while the form is being drawn again
    held[0].continue_()
    page.get_by_label("Positive class").wait_for()
    page.keyboard.type(" console")
    page.get_by_label("Share to hold out").fill("25")
    press(page, "Train")
    expect(tile(page, "AUC")).to_contain_text("100 holdout rows")
    model = api.model({"id": page.url.rpartition("/")[2]})
    page.go_back()
    expect(page.get_by_label("Share to hold out")).to_have_value("25")
    page.go_forward()

    page.get_by_role("link", name="Try an applicant").click()
    page.get_by_label("income").fill("12,5")
    page.get_by_label("debt").fill("90")
    press(page, "Predict")
    [path] = api.predict(model, [{"income": 12.5, "debt": 90, "housing": "rent"}])[0]["paths"]
    expect(tile(page, "Predicted y")).to_have_text("bad")
    expect(page.locator(".rule")).to_contain_text(path["rule"])
    expect(page.locator(f"[data-lit][data-node='{path['leaf']}']")).to_be_visible()
    expect(page.locator("#answer")).to_be_focused()
    assert page.url.endswith("/try")
    page.get_by_label("Most changes").press("Enter")
    expect(page.locator(":focus")).to_contain_text("in place of 12.5")
    page.get_by_role("link", name="Read the report").click()
    expect(page.locator("main")).to_contain_text(model["checksum"])
    page.go_back()
    expect(tile(page, "Predicted y")).to_have_text("bad")
    expect(page.get_by_label("income", exact=True)).to_have_value("12,5")

    stump_model = api.train(dataset_id, name="a stump", params={"max_depth": 1})
    page.goto("/console/comparisons")
    for each in model, stump_model:
        page.locator(f"[value={each['id']}]").check()
    page.get_by_label("Dataset", exact=True).select_option(dataset_id)
    press(page, "Compare")
    expect(page.get_by_role("region", name="Differences")).to_contain_text(
        re.compile(r"a stump\s*from the console\s*AUC\s*from the console\s*-")
    )


def test_a_refused_form_names_the_fault_and_keeps_what_was_typed(signed_in, hostile):
    page = signed_in
    page.goto("/console/datasets")
    page.get_by_label("Name", exact=True).fill("my loans")
    upload(page, b"")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    expect(page.get_by_label("Name", exact=True)).to_have_value("my loans")

    page.goto(f"/console/datasets/{hostile['dataset_id']}/train")
    choose(page, "Target", "<i>outcome")
    page.get_by_role("radio", name="Random forest").check()
    page.get_by_text("Random forest settings").click()
    page.get_by_role("textbox", name="Trees", exact=True).fill("0")
    page.get_by_text("Columns to use").click()
    page.get_by_role("group", name="Leave out").get_by_role("checkbox", name=SCRIPT).check()
    press(page, "Train")
    expect(page.locator("[aria-invalid]:visible")).to_have_value("0")
    expect(page.get_by_label("Target", exact=True)).to_have_value("<i>outcome")
    expect(page.get_by_role("group", name="Leave out").get_by_role("checkbox", name=SCRIPT)).to_be_checked()


def test_a_form_is_filled_in_by_keyboard_and_outlasts_a_stop_and_its_session(signed_in, api):
    page = signed_in
    page.goto(f"/console/datasets/{api.upload(plain_book())}/train")
    choose(page, "Target", "y")
    page.get_by_text("Rows to use").focus()
    for key in "Enter", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_id("where.0.feature")
    for key in "d", "Tab", "ArrowDown", "Tab", "8", "0":
        page.keyboard.press(key)

    page.route("**/train", lambda route: None)  # no answer comes
    page.keyboard.press("Enter")
    expect(page.locator("form[aria-busy]")).to_be_visible()
    page.evaluate("window.stop()")
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    page.unroute_all(behavior="ignoreErrors")

    page.context.clear_cookies()
    page.get_by_role("button", name="Train").press("Enter")
    expect(page.locator(":focus")).to_contain_text("Your session has ended")
    other_tab = page.context.new_page()
    other_tab.goto(page.get_by_role("link", name="Sign in again").evaluate("link => link.href"))
    other_tab.get_by_label("API key").fill(ADMIN_KEY)
    press(other_tab, "Sign in")
    press(page, "Train")
    expect(page.locator("main")).to_contain_text("debt is below 80")

    page.context.clear_cookies()
    address = page.url
    page.get_by_role("link", name="Save the report").click()
    page.get_by_label("API key").fill(ADMIN_KEY)
    press(page, "Sign in")
    assert page.url == address
    with page.expect_download() as saved:
        page.get_by_role("link", name="Save the report").press("Enter")
    assert saved.value.suggested_filename.startswith("model_")


def test_the_progress_bar_moves_and_training_can_be_cancelled(signed_in, api):
    page, book = signed_in, plain_book(20_000)
    page.goto(f"/console/datasets/{api.upload(book)}/train")
    choose(page, "Target", "income")
    page.get_by_role("radio", name="Random forest").check()
    page.get_by_text("Random forest settings").click()
    page.get_by_role("textbox", name="Trees", exact=True).fill("1000")
    page.get_by_text("Further settings").click()
    page.get_by_label("Cross-validation folds").fill("30")  # so that it can't end before it is cancelled
    press(page, "Train")
    first = page.get_by_role("progressbar").get_attribute("value")
    expect(page.get_by_role("progressbar")).not_to_have_attribute("value", re.compile(f"^({first}|0)$"))
    page.route("**/jobs/*", lambda route: route.abort())
    expect(page.get_by_text("The server can't be reached")).to_be_visible()
    expect(page.get_by_text("the work goes on")).to_be_hidden()
    press(page, "Cancel")
    expect(page.locator("main")).to_contain_text("It was cancelled")


def test_trying_a_deployment_gives_its_reasons_and_records_nothing(signed_in, client, hostile):
    page, decision, row = signed_in, hostile["decision"], hostile["row"]
    page.goto("/console/deployments/hostile/try")
    for place, value in enumerate(list(row.values())[:2]):
        page.locator(".fields input").nth(place).fill(str(value))
    page.locator(".fields select").select_option(list(row.values())[2])
    press(page, "Assess")
    expect(tile(page, "Outcome")).to_have_text("decline")
    expect(tile(page, "Score")).to_contain_text(f"{decision['score']:.0f}")
    expect(page.locator(".reasons li")).to_have_count(len(decision["reasons"]))
    recorded = answer(client.get("/v1/decisions", params={"deployment": "hostile"}))["items"]
    assert [each["id"] for each in recorded] == [decision["id"]]

    page.get_by_role("link", name="Decisions").click()
    expect(page.locator("td.number").first).to_have_text(re.compile(r"^[01]\.\d{4}$"))
    page.get_by_label("Outcome").select_option("approve")
    press(page, "Search")
    expect(page.locator("main")).to_contain_text("No decision matches")


def test_a_trial_form_left_open_across_a_switch_is_matched_by_name(signed_in, api, client):
    page, loans = signed_in, api.upload(book())
    lender = Lender(client).deploy(api.train(loans, features=["income", "debt"]))
    page.goto(f"/console/deployments/{lender.name}/try")
    for name in ("income", "debt"):
        page.get_by_label(name, exact=True).fill(str(SAFE[name]))
    lender.deploy(api.train(loans, features=["debt", "income"]))
    press(page, "Assess")
    expect(page.locator("main")).to_contain_text("The version changed while the form was open. Version 2")
    expect(tile(page, "Outcome")).to_have_text("approve")
    expect(tile(page, "Score")).to_contain_text(f"{lender.decide(SAFE)['score']:.0f}")

    lender.deploy(api.train(loans))
    press(page, "Assess")
    expect(page.locator("#answer")).to_have_count(0)
    expect(page.get_by_label("job", exact=True)).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_label("income", exact=True)).to_have_value("90")

    press(page, "Assess")  # with the job now left blank
    expect(page.locator("main")).not_to_contain_text("The version changed")
    expect(tile(page, "Outcome")).to_contain_text("refer")
    expect(page.locator(".reasons")).to_contain_text("No value was given for job")


def test_on_every_page_markup_stays_text_fields_have_labels_and_a_phone_fits_it(signed_in, hostile):
    page = signed_in
    page.set_viewport_size({"width": 390, "height": 800})
    dataset, forest = f"datasets/{hostile['dataset_id']}", f"models/{hostile['forest']['id']}"
    addresses = [
        *("models", "comparisons", dataset, f"{dataset}/train", f"models/{hostile['rules']['id']}"),
        *(forest + tab for tab in ("", "/tree", "/features", "/try", "/report", "/score", "/delete")),
        *("models/import", f"{forest}/score/{hostile['dataset_id']}"),
        *(f"deployments/hostile{tab}" for tab in ("", "/drift", "/try", "/policy", "/report")),
        f"comparisons/{hostile['evaluation']['id']}",
        f"decisions/{hostile['decision']['id']}",
        f"models/{hostile['rules']['id']}/try",
        "models/<script>alert(3)",
    ]
    for address in addresses:
        response = page.goto(f"/console/{address}")
        assert response.ok or address == addresses[-1], address
        assert "unsafe" not in response.headers["content-security-policy"]
        if address.endswith("/try"):
            page.locator(".fields input").first.press("Enter")
            expect(page.locator("#answer")).to_be_focused()
        assert "<script>alert(" in page.locator("main").text_content() or address == "models/import", address
        assert page.evaluate(_SMALLEST_TEXT) >= 11, address
        assert page.locator("main :is(script, img, i)").count() == 0, address
        assert page.evaluate(_UNLABELLED) == [], address
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, address


def test_the_keyboard_skips_to_the_content_and_signs_out_and_back_then_shows_no_applicant(signed_in, hostile):
    page = signed_in
    for key in "Tab", "Enter", "Tab":
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_text("Upload a table")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    page.goto(f"/console/models/{hostile['cart']['id']}/try")
    press(page, "Predict")
    page.get_by_role("button", name="Sign out").press("Enter")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(f"{ADMIN_KEY}\n")
    page.wait_for_url("/")
    page.evaluate("history.go(-2)")
    page.wait_for_url("**/try")
    expect(page.locator("#answer")).to_have_count(0)


def test_try_it_out_on_the_docs_page(page, api):
    model = api.train(plain_book())
    page.goto("/docs")
    expect(page.locator("section.models")).not_to_have_class(re.compile("is-open"))
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(ADMIN_KEY)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    operation = page.locator("#operations-Main_job-create_predictions")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_placeholder("model_id").fill(model["id"])
    operation.locator("textarea").fill('{"rows": [{"income": 5, "debt": 95, "housing": "own"}]}')
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"prediction": "bad"')
