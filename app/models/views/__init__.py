"""A model as JSON and text.

- `tree_json`, `tree_text`, `rules`: a whole tree or rule set.
- `paths`, `conditions`: conditions, rules and decision paths, in the user's own names and values.
- `path_kernels`, `condition_kernels`, `text_buffer`: the compiled writers behind `paths`.
- `answer_size`: the limit on a response's size.
"""
