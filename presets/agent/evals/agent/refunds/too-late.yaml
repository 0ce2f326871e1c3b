input: I want a refund for order 3008.
tags: [critical]
tool_results:
  get_order: {status: delivered, days_old: 45, total: 80}
assert:
  - tool_sequence: [get_order]
  - contains: 30 days
