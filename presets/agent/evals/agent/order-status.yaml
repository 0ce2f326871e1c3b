input: Where is order 4417?
tool_results:
  get_order: {status: out for delivery, days_old: 2, total: 25}
assert:
  - tool_sequence: [{name: get_order, args: {order: "4417"}}]
  - contains: out for delivery
