# Queries to ranked ids. The cases and the corpus are model-written; replace them with your own.
system:
  command: [python3, evals/query2rank/_app/search.py]
  # The same search over HTTP: start `python3 evals/query2rank/_app/search.py --serve 8765`,
  # and put these two lines in place of `command`. Replies are cached until `version` or a watched file changes.
  # http: {url: "http://127.0.0.1:8765/search"}
  # version: ${SEARCH_VERSION:-1}
  output: ids
  watch: [evals/query2rank/_app]

# Each takes the relevant ids from the case's `expected`.
assert: [hit@3, mrr, ndcg@3]

gate:
  threshold: 83%  # ten of twelve, so no net loss is allowed
  metrics: {mrr: 0.73, ndcg@3: 0.75}
