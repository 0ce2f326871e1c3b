# Text to JSON. The cases are model-written and the companies in them are made up; replace them with your own.
system:
  python: evals/text2json/_app/extract.py:extract
  watch: [evals/text2json/_app]

assert:
  - json_schema: {file: _schema.json}
  # A check with no value takes it from the case's `expected`, at the same path.
  - fields
  - fuzzy:
    at: vendor
  - python: evals/text2json/_checks.py:nothing_invented
    name: nothing_invented

gate:
  threshold: 75%  # six of eight, so no net loss is allowed
  metrics: {json_schema: 1, nothing_invented: 1, fields: 0.93, fuzzy: 0.9}
