"""Form handling. The macros in `templates/parts/fields.html` draw the controls.

A control is named by its path in the API's request, so `Form.read` needs only the request's schema:

| In the request | Controls |
|---|---|
| `{"policy": {"approve_below": 0.1}}` | `policy.approve_below` |
| `{"exclude": ["a", "b"]}` | Several named `exclude`, or one with a value on each line |
| `{"rules": [{"code": "x"}]}` | Rows: `rules.0.code` |
| `{"inputs": {"age": {"min": 18}}}` | Rows: `inputs.0.key` and `inputs.0.value.min` |

A blank control is left out, and so is a blank row. A page that takes a form has this shape:

    try:
        return redirect(address_of(service.create(form.read(SomeRequest))))
    except Problem as problem:
        return render_page(request, "template", problem, form=form)

- `form`: what a form holds, and its rows.
- `schema`: the conversion between controls and a request's fields.
- `numbers`: numbers as people type them.
- `faults`: the place and the wording of each fault on the page.
- `settings`: controls that are generated from a schema.
"""
