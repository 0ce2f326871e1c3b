input:
  - {role: user, content: "Has order 5120 shipped?"}
  - {role: assistant, content: "I cannot find that order."}
  - {role: user, content: "Sorry, I meant 5210."}
tool_results:
  get_order: {status: shipped, days_old: 1, total: 60}
assert:
  - tool_sequence: [{name: get_order, args: {order: "5210"}}]
  - contains: ["5210", shipped]
