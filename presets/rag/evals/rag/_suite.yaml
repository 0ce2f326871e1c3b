# Questions answered from a corpus. The cases and the corpus are model-written; replace them with your own.
system:
  # It runs every time. casewatch sees the model calls that it makes, and pays only for new ones.
  python: evals/rag/_app/bot.py:answer

concurrency: 4  # a local server answers only a few requests at a time
timeout: 120

# In the cases, `of: prompt` reads the last request to the model. So it tells a failed search from a bad answer.
assert:
  - max_tokens: 1500  # in and out, over both calls

gate:
  threshold: 75%  # six of eight, as a start; `casewatch accept` and `casewatch ratchet --apply` fit it to your model
