"""The client's methods and results, and that they keep up with the API."""

import asyncio
import inspect
import pickle
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import pytest

from app.demo.loans import loans_csv
from app.predictions.schemas import EXAMPLE_APPLICANT
from client.generate import generate
from leafpath import ApiError, AsyncClient, Client, NoticeWarning, results
from tests.api import answer
from tests.servers import ADMIN_KEY, ROOT, environment

REGENERATE = "Run `python client/generate.py`"


@pytest.fixture(scope="module")
def document(client):
    return answer(client.get("/openapi.json"))


def test_every_operation_has_a_method_in_both_clients(document):
    operations = {f"{verb.upper()} {path}" for path, methods in document["paths"].items() for verb in methods}
    for kind in (Client, AsyncClient):
        methods = [each for name, each in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"]
        covered = {found for each in methods for found in re.findall(r"This is `(.*?)`", each.__doc__ or "")}
        assert covered == operations, REGENERATE
        assert {inspect.iscoroutinefunction(each) for each in methods} == {kind is AsyncClient}


def test_the_arguments_and_the_results_are_those_of_the_servers_schemas(document):
    assert [path.name for path, source in generate(document).items() if path.read_text() != source] == [], (
        REGENERATE
    )


def test_a_result_is_typed_and_tolerates_a_later_server(leafpath, model, deployment):
    decision = leafpath.decide(deployment, EXAMPLE_APPLICANT, reference=7)
    assert (type(decision), decision.model_id, decision.reference) == (results.Decision, model.id, "7")
    assert abs(datetime.now(UTC) - decision.created_at) < timedelta(minutes=5)
    assert type(decision.paths[0].steps[0]) is results.Step and decision.paths[0].steps[0].as_missing is False
    assert decision["paths"][0]["rule"] == decision.paths[0].rule
    assert 0.5 < model.metrics.holdout.auc <= 1 and model.metrics.holdout.rmse is None
    assert leafpath.explain(model, EXAMPLE_APPLICANT).contributions.class_ == "bad"
    assert pickle.loads(pickle.dumps(decision)) == decision
    later = results.Decision(decision.to_dict() | {"outcome": "defer", "offer": {"rates": [{"apr": 9}]}})
    assert (later.outcome, later.offer.rates[0].apr) == ("defer", 9)
    with pytest.raises(AttributeError, match="Decision has no field 'outcom'"):
        _ = decision.outcom


def test_lists_follow_pages_and_files_can_be_read(
    leafpath, dataset, model, deployment, monkeypatch, tmp_path
):
    made = [leafpath.decide(deployment, EXAMPLE_APPLICANT, reference="007").id for _ in range(5)]
    collect = leafpath._session.collect
    monkeypatch.setattr(leafpath._session, "collect", lambda *arguments, page_size: collect(*arguments, 2))
    query = {"deployment": deployment, "reference": "007", "since": deployment.created_at}
    assert [each.id for each in leafpath.search_decisions(**query)] == made[::-1]
    assert leafpath.search_decisions(**query, limit=3).to_frame()["id"].tolist() == made[:1:-1]
    for file_format in ("csv", "jsonl"):
        assert (
            leafpath.export_decisions(**query, format=file_format).to_frame()["reference"].tolist()
            == ["007"] * 5
        )
    assert (
        leafpath.get_report(model).save(tmp_path / "report.html").read_text().lower().startswith("<!doctype")
    )
    assert leafpath.draw_tree(model, depth=2)._repr_svg_().startswith("<svg")
    assert leafpath.request("GET", f"/v1/datasets/{dataset.id}/rows", limit=1).items[0].income


def test_an_error_keeps_the_cause_and_the_field(leafpath, dataset, server):
    with pytest.raises(ApiError, match="Did you mean 'outcome'") as raised:
        leafpath.train(dataset, target="outcom", algorithm="cart")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.type, error.errors[0].field) == (422, "urn:leafpath:invalid-input", "target")
    assert error.request_id in server.log
    with pytest.raises(ApiError, match="Did you mean 'seed'"):
        leafpath.train(dataset, target="outcome", algorithm="cart", sed=1)
    for wrong_id in ("", "..", None, "x/rows"):
        with pytest.raises(ValueError, match="not a valid `dataset_id`"):
            leafpath.delete_dataset(wrong_id)


def test_settings_come_from_the_environment_and_a_bad_key_is_not_repeated(server, monkeypatch):
    monkeypatch.setenv("LEAFPATH_URL", f"{server.url}/")
    monkeypatch.delenv("LEAFPATH_KEY", raising=False)
    for key, cause in (None, "LEAFPATH_KEY"), ("sécret", "characters"):
        with pytest.raises(ValueError, match=cause) as raised:
            Client(key=key)
        assert "cret" not in str(raised.value)
    monkeypatch.setenv("LEAFPATH_KEY", f"{ADMIN_KEY}\n")
    assert Client().get_server_metadata().name == "leafpath"
    with pytest.raises(ValueError, match="must be like"):
        Client("localhost:8000")


def test_notices_are_warnings_but_an_applicants_values_are_not(server, dataset, model, deployment, loans):
    unusual = EXAMPLE_APPLICANT | {"housing": "houseboat"}
    with Client(server.url, ADMIN_KEY) as leafpath, pytest.warns(NoticeWarning) as caught:
        tree = leafpath.train(dataset, target="outcome", algorithm="cart")
        assert "houseboat" in leafpath.decide(deployment, unusual).notices[0].message
        leafpath.predict(model, loans.head(3).assign(housing=["own", "houseboat", "rent"]))
    # The garbage collector may meanwhile warn about the sockets of earlier tests.
    notices = [each for each in caught if each.category is NoticeWarning]
    messages = [str(each.message) for each in notices]
    assert len(messages) == 2 and all(notice.message in messages[0] for notice in tree.notices)
    assert "of 3 rows have notices" in messages[-1] and "houseboat" not in str(messages)
    assert {each.filename for each in notices} == {__file__}


def test_the_async_client_gives_the_same_and_a_blocking_one_works_in_its_loop(
    server, leafpath, model, deployment, loans
):
    async def use():
        async with AsyncClient(server.url, ADMIN_KEY, on_notice=None) as api:
            deciding = (api.decide(deployment, EXAMPLE_APPLICANT) for _ in range(3))
            scores, picture, *decisions = await asyncio.gather(
                api.predict(model, loans), api.draw_roc(model), *deciding
            )
            assert (
                scores.equals(leafpath.predict(model, loans))
                and picture.text == leafpath.draw_roc(model).text
            )
            assert len({each.id for each in decisions}) == 3
            assert (await api.upload(loans)).rows == len(loans)

    asyncio.run(use())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_notebook_gets_tables_in_which_users_text_stays_text(leafpath, loans, deployment):
    markup = "<script>x</script>"
    frame = loans.rename(columns={"credit_score": markup})
    dataset = leafpath.upload(frame, name=markup)
    model = leafpath.train(dataset, target="outcome", algorithm="cart", params={"cp": 0.001})
    shown = [
        dataset,
        model,
        leafpath.get_tree(model),
        leafpath.explain(model, frame.head(1)),
        leafpath.list_datasets(limit=1),
    ]
    for result in shown:
        page = Page(result._repr_html_())
        assert "table" in page.tags and "script" not in page.tags and markup in "".join(page.texts)
    assert f"{model.metrics.holdout.auc:.4g}" in Page(model._repr_html_()).texts
    decision = leafpath.decide(deployment, EXAMPLE_APPLICANT)
    assert {decision.outcome, decision.reasons[0].text} <= set(Page(decision._repr_html_()).texts)


def test_the_readmes_python_runs_as_printed(server, tmp_path):
    [script] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert len([line for line in script.splitlines() if line]) == 5
    for name in ("loans.csv", "applicants.csv"):
        (tmp_path / name).write_bytes(b"".join(loans_csv().splitlines(keepends=True)[:301]))
    env = environment(url=server.url, key=ADMIN_KEY)
    ran = subprocess.run(
        [sys.executable, "-c", script], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert "[300 rows x 5 columns]" in ran.stdout, ran.stderr
