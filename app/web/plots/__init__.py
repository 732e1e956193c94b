"""Plots, which the API calls pictures, written directly as SVG.

- `routes`, `schemas`, `service`: the API, and the data that each plot needs.
- `outline`: the visible part of a tree, which `tree` draws as SVG and `dot` writes for Graphviz.
- `bars`, `curves`, `confusion`, `regions`, `dependence`, `lending`: the charts.
- `drawing`: shapes, axes, colours and text layout.

Matplotlib is not used. It is not thread-safe, it holds the GIL for tens of milliseconds a chart in the
process that scores, and it writes inline styles, which a strict Content-Security-Policy forbids.
"""
