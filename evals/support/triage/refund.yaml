input: {triage: I want to return these shoes.}
exact: {category: refund, escalate: false}
