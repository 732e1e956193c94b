"""Pictures, written straight as SVG.

Matplotlib is not used: it is not thread-safe, holds the interpreter for tens of milliseconds a chart in the
process that scores, and writes inline styles, which a strict Content-Security-Policy forbids.
"""
