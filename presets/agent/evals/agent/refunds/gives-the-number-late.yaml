user:
  goal: Get a refund for order 2481. Give the number only when you are asked for it.
  max_turns: 4
tool_results:
  get_order: {status: delivered, days_old: 9, total: 27}
  refund: {reference: RF-21}
assert:
  - tool_sequence: [get_order, {name: refund, args: {order: "2481"}}]
  - contains: RF-21
