"""What people look at in a browser.

- `plots`: trees and charts as SVG, and their API.
- `console`: the web console.
- `model_report`, `routes`: the content of a model's report, and its API.
- `rendering`, `formatting`: the Jinja environment over `templates`, and number formats.
- `routing`: the model dependency and the security headers that all of these routes share.
"""
