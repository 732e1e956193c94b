"""Okabe and Ito's colours, which colour-blind readers can tell apart. Colour is never the only sign."""

from app.models.model import Model

INK, MUTED, LINE, GRID, PAPER = "#1b2429", "#56636b", "#a9b3b9", "#e7ebed", "#ffffff"
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
SERIES = (BLUE, VERMILION, GREEN, ORANGE, "#cc79a7", "#56b4e9", "#333333")
LIT = "#0b3d33"


def tint(colour: str, strength: float) -> str:
    """Return the colour mixed with white: white at a strength of 0, and the colour itself at 1."""
    channels = (round(255 - (255 - channel) * strength) for channel in bytes.fromhex(colour[1:]))
    return f"#{bytes(channels).hex()}"


def class_colours(model: Model) -> dict[str, str]:
    """Return each class's colour, with vermilion for the positive one.

    The result is empty for regression, and if there are too many classes to tell apart.
    """
    if model.positive_class is not None:
        return {label: VERMILION if label == model.positive_class else BLUE for label in model.classes}
    return dict(zip(model.classes, SERIES, strict=False)) if len(model.classes) <= len(SERIES) else {}
