name: support-triage
description: Triage a support ticket, from its first reading to a reply that is ready for review.

nodes:
  classify: {skill: ticket-classify, retries: 1}
  deadline: {skill: sla-deadline, on_failure: continue}
  escalate:
    skill: page-on-call
    description: Page the on-call engineer. If the page cannot be sent, stop there and report this node as failed.
  page-by-hand:
    skill: page-on-call
    description: The page did not go out. Hand it, ready to paste, to a person who can send it.
  route: {control: choice}
  ask-severity: {skill: ask-for-severity}
  refund: {skill: refund-decision, on_failure: continue}
  house-style:
    skill: draft-reply
    description: How to word anything that a customer will read.
  triaged: {control: join, policy: all}
  reply: {skill: draft-reply}

edges:
  # Every ticket gets a deadline. A severe one also pages the on-call engineer, at the same time.
  - {from: classify, to: deadline, type: requires}
  - {from: classify, to: escalate, type: conditional, when: "output.severity == 'high'"}
  - {from: deadline, to: escalate, type: parallel}
  - {from: escalate, to: page-by-hand, type: fallback}

  # The first condition that holds wins, so a vague ticket gets questions before any talk of money.
  - {from: classify, to: route, type: requires}
  - {from: route, to: ask-severity, type: conditional, when: "output.severity == null"}
  - {from: route, to: refund, type: conditional, when: "output.category == 'billing'"}
  - {from: house-style, to: ask-severity, type: enhances}

  # The reply waits for whichever of these ran.
  - {from: classify, to: triaged, type: requires}
  - {from: deadline, to: triaged, type: then}
  - {from: escalate, to: triaged, type: then}
  - {from: ask-severity, to: triaged, type: then}
  - {from: refund, to: triaged, type: then}
  - {from: triaged, to: reply, type: then}
