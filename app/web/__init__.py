"""What people look at in a browser.

- `plots`: trees and charts as SVG, and their API.
- `console`: the web console.
- `model_report`, `routes`: the content of a model's report, and its API.
- `rendering`: the Jinja environment over `templates`.
- `formatting`, `policy_text`: the wording of numbers and of policies.
- `routing`: the model dependency and the security headers that all of these routes share.
"""
