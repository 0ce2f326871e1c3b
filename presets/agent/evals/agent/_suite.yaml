# An agent with tools. The cases are model-written; replace them with your own.
system:
  python: evals/agent/_app/agent.py:step
  watch: [evals/agent/_app]

# Who plays the user, in a case that gives only a goal. For a model: user: {openai: {model: NAME}}
user:
  python: evals/agent/_app/customer.py:reply
  watch: [evals/agent/_app]

# No tool really runs: casewatch answers each call from the case's `tool_results` and asks the system again,
# for at most this many rounds. Text checks see the final reply, and tool checks see every call.
max_steps: 4

gate:
  threshold: 85%  # six of seven, so no net loss is allowed
  metrics: {tool_sequence: 0.85}
