"""Tables to draw, and ways to read a picture."""

from xml.etree import ElementTree

import numpy as np

SCRIPT = "<script>alert(1)</script>"
LONG = "申込者の過去二十四か月の延滞回数 and a very long name that Goes On WITH WIDE WORDS " * 2 + "$x^2$"
ODD = 'a\x01b "c" \\N &amp; ]]>'
BAD, GOOD = "<img src=x onerror=alert(2)>", "</svg>good\x0b&"
REGIONS = [f"</text><b>{'региональный отдел ' * (code % 3)}{code}" for code in range(14)]

_SVG = "{http://www.w3.org/2000/svg}"


def hostile_book(n_rows=1500):
    rng = np.random.default_rng(0)
    amount, late, region = (
        rng.random(n_rows).round(3),
        rng.integers(0, 6, n_rows),
        rng.integers(0, 14, n_rows),
    )
    is_bad = (amount > 0.5) & (region % 2 == 0) | (late > 3) & (amount > 0.2) | (rng.random(n_rows) < 0.04)
    return {
        SCRIPT: np.where(rng.random(n_rows) < 0.03, None, amount),
        LONG: late,
        ODD: np.array(REGIONS)[region],
        "<i>outcome": np.where(is_bad, BAD, GOOD),
    }


def plain_book(n_rows=400):
    """Bad exactly where income is under 30 and debt is over 60."""
    rng = np.random.default_rng(1)
    income, debt = rng.integers(0, 101, (2, n_rows))
    housing = rng.choice(["own", "rent"], n_rows, p=[0.2, 0.8])
    outcome = np.where((income < 30) & (debt > 60), "bad", "good")
    return {"income": income, "debt": debt, "housing": housing, "y": outcome}


class Drawing:
    """An SVG answer, which must be well-formed, inert and described."""

    def __init__(self, response):
        assert response.status_code == 200, response.text
        assert response.headers["content-type"].startswith("image/svg+xml")
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
        assert response.headers["x-content-type-options"] == "nosniff"
        self.source, self.root = response.text, ElementTree.fromstring(response.content)
        shapes = {"svg", "title", "desc", "g", "text", "rect", "path", "polyline", "polygon", "circle"}
        assert {each.tag.removeprefix(_SVG) for each in self.root.iter()} <= shapes
        assert not any(
            word in value
            for each in self.root.iter()
            for value in each.attrib.values()
            for word in ("nan", "inf")
        )
        self.description = self.root.findtext(f"{_SVG}desc")
        assert self.description and self.root.findtext(f"{_SVG}title")
        self.texts = texts_of(self.root)
        self.words = " ".join(self.texts)
        self.nodes = {int(each.get("data-node")): each for each in self.root.iterfind(".//*[@data-node]")}
        self.lit = {
            id: float(each.get("data-lit")) for id, each in self.nodes.items() if each.get("data-lit")
        }


def texts_of(element):
    return [each.text for each in element.iter(f"{_SVG}text") if each.text]


def every_picture(client, hostile):
    """Return each picture of the `hostile` fixture's resources, by name."""
    forest, cart, c50 = (f"/v1/models/{hostile[kind]['id']}" for kind in ("forest", "cart", "c50"))
    addresses = [
        *(f"{model}/trees/0?format=svg&depth=6" for model in (forest, cart, c50)),
        *(
            f"{forest}/pictures/{name}"
            for name in ("importance", "oob-error", "confusion", "roc", "calibration")
        ),
        f"{cart}/pictures/pruning",
        *(
            f"/v1/evaluations/{hostile['evaluation']['id']}/pictures/{name}"
            for name in ("roc", "calibration")
        ),
        *(f"/v1/deployments/hostile/pictures/{name}" for name in ("drift", "scores")),
    ]
    responses = {address: client.get(address) for address in addresses}
    responses["shift"] = client.get("/v1/deployments/hostile/pictures/drift", params={"feature": ODD})
    responses["spread"] = client.post(f"{c50}/pictures/path", json={"row": dict.fromkeys(hostile["row"])})
    responses["categories across"] = client.post(f"{cart}/pictures/regions", json={"x": ODD, "y": LONG})
    for name in "path", "contributions", "regions":
        responses[name] = client.post(f"{forest}/pictures/{name}", json={"row": hostile["row"]})
    for kind, feature in (("numbers", SCRIPT), ("categories", ODD)):
        body = {"row": hostile["row"], "feature": feature}
        responses[f"what-if of {kind}"] = client.post(f"{forest}/pictures/what-if", json=body)
        responses[f"decision over {kind}"] = client.post(
            "/v1/deployments/hostile/pictures/what-if", json=body
        )
    responses["partial dependence"] = client.get(
        f"{c50}/pictures/partial-dependence", params={"feature": LONG}
    )
    return {name: Drawing(response) for name, response in responses.items()}
