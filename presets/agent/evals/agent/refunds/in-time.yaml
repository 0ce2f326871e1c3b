input: Please refund order 7731.
tool_results:
  get_order: {status: delivered, days_old: 6, total: 42.5}
  refund: {reference: RF-19}
assert:
  - tool_sequence: [get_order, refund]
  - tool_called: {name: refund, args: {order: "7731", amount: 42.5}}
  - contains: RF-19
