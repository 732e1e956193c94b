"""The parsers of other libraries' files, each of which returns a `SourceModel`.

They are `lightgbm_text`, `xgboost_json` and `tree_list`. `documents` decodes JSON and UBJSON for them.
"""
