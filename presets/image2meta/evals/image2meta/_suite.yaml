# Images to labelled boxes. The cases are model-written and their pictures are generated; replace them with your own.
system:
  # A command reads {"id", "input"} on stdin and prints its answer. An image arrives as a data URL.
  command: [python3, evals/image2meta/_app/detect.py]
  watch: [evals/image2meta/_app]

assert:
  - json_schema: {file: _schema.json}
  # A check with no value takes it from the same path in the case's `expected`.
  - fields:
    at: image
  - iou:
    at: objects
    min: 0.8

gate:
  threshold: 83%  # five of six, so no net loss is allowed
  metrics: {json_schema: 1, fields: 1, iou: 0.85}
