"""The algorithms' names, in the API and for people. The command line imports this, so it must stay light."""

from typing import Literal, NamedTuple

Algorithm = Literal["cart", "c50", "random_forest", "gradient_boosting"]


class Description(NamedTuple):
    """What pages and pictures call an algorithm's models, and a reason to choose it."""

    label: str
    strength: str


DESCRIPTIONS: dict[Algorithm, Description] = {
    "cart": Description("CART tree", "One pruned tree: the easiest to read and to defend."),
    "c50": Description("C5.0 model", "Many-way splits, rule sets and boosting. For classes only."),
    "random_forest": Description("Random forest", "Many trees that vote: accurate, and hard to overfit."),
    "gradient_boosting": Description(
        "Gradient boosting model",
        "Small trees that add up: most often the most accurate. With a depth of 1, a scorecard.",
    ),
}
