input: {triage: "I don't want a refund or my money back, I just need the receipt."}
tags: [hard]
exact: {category: billing, escalate: false}
