# It knows no image types, and an SVG is text.
content_type_overrides:
  image/svg+xml: text/plain
# It would format its output with ruff, which the code doesn't need to run.
post_hooks: []
