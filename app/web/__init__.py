"""What people look at in a browser.

- `plots`: trees and charts as SVG, and their API.
- `console`: the web console.
- `model_report`, `version_report`, `routes`: the reports on a model and on a version, and their API.
- `rendering`: the Jinja environment over `templates`.
- `formatting`, `policy_text`: the wording of numbers, and of a version's settings.
- `routing`: the model dependency and the security headers that all of these routes share.
"""
