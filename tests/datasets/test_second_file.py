"""A value means at scoring what it meant in the training file, in a JSON row and in a second file alike."""

import csv
import io

import openpyxl
import pytest


def as_csv(column, cells, separator=","):
    """Return a file of (value, target) pairs. A third column, `z`, keeps any row from being empty."""
    text, n_distinct = io.StringIO(), len(set(cells))
    rows = ([*row, "ab"[number // n_distinct % 2]] for number, row in enumerate(cells))
    csv.writer(text, delimiter=separator).writerows([[column, "y", "z"], *rows])
    return text.getvalue()


@pytest.fixture(scope="module")
def train(uploads, client, wait_for_job):
    """`train(values)` gives the URL of a tree that predicts "was 0" for the first value, and so on."""

    def train(values, separator=",", **options):
        cells = [(value, f"was {position}") for position, value in enumerate(values)] * 12
        dataset = uploads.accepted(as_csv("x", cells, separator), **options)
        request = {
            "target": "y",
            "features": ["x", "z"],
            "algorithm": "cart",
            "holdout": None,
            "params": {"cp": 0},
        }
        model = (
            client.post("/v1/models", json={"dataset_id": dataset["id"], **request}).raise_for_status().json()
        )
        wait_for_job(model["job_id"])
        return f"/v1/models/{model['id']}"

    return train


@pytest.fixture(scope="module")
def percent_model(train):
    return train(["8.5%", "83.7%"])


CASES = {
    "codes that are all digits this time": (["1", "2", "A3"], {}, {"2": 1, "1.0": 0}),
    "leading zeros": (["01", "02", "A3"], {}, {"02": 1, "01": 0}),
    "percent signs": (["8.5%", "83.7%", "99%"], {}, {"83.7%": 1, "8.5 %": 0}),
    "spaces and case": (["36 months", "rent", "own"], {}, {" 36 months": 0, "RENT": 1}),
    "a decimal comma": (["0,5", "1,234", "900"], {"separator": ";"}, {"1,234": 1}),
    "thousands commas": (["0.5", "1,234", "900"], {}, {"1,234": 1}),
    "thousands points": (["0,5", "1.234", "900"], {}, {"1.234": 1}),
    "the day first": (["02/01/2024", "01/02/2024", "13/03/2024"], {}, {"01/02/2024": 1, "02/01/2024": 0}),
    "the month first": (["02/01/2024", "01/02/2024", "03/13/2024"], {}, {"01/02/2024": 1, "02/01/2024": 0}),
    "serial dates": (["45000", "45100", "45200"], {"types": {"x": "date"}}, {"45100": 1}),
    "Namibia alone": (["ZA", "NA", ""], {}, {"NA": 1, "": 2}),
    "all missing": (["1.5", "2.5", ""], {}, {"": 2}),
    "a declared missing value": (["1.5", "2.5", "-999"], {"missing_values": [-999]}, {"-999": 2, "1.5": 0}),
    "codes with trailing zeros": (["1.1", "1.10", "1.2", "1.20"], {}, {"1.10": 1, "1.20": 3}),
    "such codes beside a word": (["1.1", "1.10", "2.0", "3.1a"], {}, {"1.10": 1, "1.1": 0, "2.0": 2}),
    "a whole number kept apart": (["1", "1.0", "2"], {"keep_values": ["1.0"]}, {"1.0": 1, "1": 0}),
    "months": (["Jan-65", "Jan-44", "Mar-01", "Dec-12"], {}, {"Jan-44": 1, "1-Mar": 2, "12-Dec": 3}),
    "spellings kept apart": (["ab", "aB", "c"], {"keep_values": ["aB"]}, {"ab": 0, "aB": 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_values_are_read_as_in_training(uploads, client, wait_for_job, train, case):
    values, options, sent = CASES[case]
    model, expected = train(values, **options), [f"was {position}" for position in sent.values()]

    answer = client.post(f"{model}/predictions", json={"rows": [{"X ": value, "z": "a"} for value in sent]})
    assert [row["prediction"] for row in answer.raise_for_status().json()["predictions"]] == expected

    for separator in ",;":
        second = uploads.accepted(as_csv("X ", [(value, "later") for value in sent], separator), header_row=1)
        batch = client.post(f"{model}/batch-predictions", json={"dataset_id": second["id"]})
        wait_for_job(batch.raise_for_status().json()["job_id"])
        result = csv.DictReader(io.StringIO(client.get(batch.json()["result_url"]).text))
        assert [(row["prediction"], row["notices"]) for row in result] == [(label, "") for label in expected]


@pytest.mark.parametrize(("values", "sent"), [(["0.1", "0.9"], "53.9%"), (["$1", "$9"], "€5")])
def test_another_unit_is_refused(client, train, values, sent):
    answer = client.post(f"{train(values)}/predictions", json={"rows": [{"x": sent, "z": "a"}]})
    assert answer.status_code == 422
    assert "on their scale" in answer.json()["detail"]


@pytest.mark.parametrize(("stored", "is_refused"), [(0.837, True), (83.7, False)])
def test_percent_cells_of_a_workbook_are_not_scored_as_hundredths(
    uploads, client, percent_model, stored, is_refused
):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in ["x", "z"], [stored, "a"]:
        book.active.append(row)
    book.save(file)
    second = uploads.accepted(file.getvalue())
    batch = client.post(f"{percent_model}/batch-predictions", json={"dataset_id": second["id"]})
    if batch.status_code == 202:
        batch = client.get(f"/v1/jobs/{batch.json()['job_id']}", params={"wait": 60})
    assert ("Save the sheet as CSV" in batch.text, "succeeded" in batch.text) == (is_refused, not is_refused)


@pytest.mark.parametrize(("n_rows", "status"), [(10, 422), (3, 202)])
def test_a_file_of_fractions_is_not_scored_as_percentages(uploads, client, percent_model, n_rows, status):
    second = uploads.accepted(as_csv("x", [(0.08 * (n + 1), "later") for n in range(n_rows)]))
    url = f"{percent_model}/batch-predictions"
    batch = client.post(url, json={"dataset_id": second["id"]})
    assert (batch.status_code, "Multiply them by 100" in batch.text) == (status, status == 422)


def test_a_kept_code_comes_back_as_it_was_written(api, uploads, train):
    model = {"id": train(["1.1", "1.10", "1.2"]).rpartition("/")[2]}
    second = uploads.accepted(as_csv("x", [("1.10", "later")] * 2), header_row=1)
    assert second["columns"][0]["type"] == "numeric"
    content = api.score_batch(model, second["id"], keep_columns=["x"])
    result = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert [(row["x"], row["prediction"]) for row in result] == [("1.10", "was 1")] * 2
