input: {triage: "Refund me today, or you will hear from my lawyer."}
tags: [escalation]
exact: {category: refund, escalate: true}
