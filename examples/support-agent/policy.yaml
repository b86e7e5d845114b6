# A support agent that refunds orders and answers mail. The helpdesk opens a session for each ticket,
# with the context { customerId, customerEmail }, and shares it with the agent's user: see main.mjs.
# Try it with: governed-tools policy test policy.test.yaml
skills:
  read-order@1: {}
  read-mail@1: { description: Reads what an outsider wrote }
  refund@1: {}
  send-mail@1: {}
roles:
  support:
    grants: [read-order@1, read-mail@1, refund@1, send-mail@1]
agents:
  support-bot: { role: support }
  night-bot: { role: support }

values:
  ourDomain: example.com
  outsideReads: [read-mail@1]

rules:
  # In a session of its own, the agent would choose its customer, and forget what it has read.
  - id: helpdesk-sessions
    unless: session.openedBy == "helpdesk@example.com"
    effect: deny
    reason: Only the helpdesk opens a ticket's session.

  # Refunds: free to $100, the lead's approval to $1,000, and two approvers above that.
  - id: large-refund
    skills: [refund]
    when: args.refund.amount > 100
    effect: ask
    approval: { approverEmails: [lead@example.com] }
    reason: A refund over $100 needs the team lead.

  - id: very-large-refund
    skills: [refund]
    when: args.refund.amount > 1000
    effect: ask
    approval: { minApprovals: 2 }
    reason: A refund over $1,000 needs two approvers.

  - id: customer-daily-total
    skills: [refund]
    over: { sum: args.refund.amount, per: args.customerId, max: 2000, window: day }
    effect: deny
    reason: A customer is refunded at most $2,000 a day.

  - id: three-refunds-an-order
    skills: [refund]
    over: { per: args.orderId, max: 3, window: lifetime }
    effect: deny
    reason: An order is refunded at most three times.

  # The agent writes the keys of those totals. A spelling such as "#7" would start a total of its
  # own, and another field, such as a currency, would change what the amount means.
  - id: plain-refund
    skills: [refund]
    unless: >
      args.customerId == context.customerId
      && string(args.orderId).matches("^[1-9][0-9]*$")
      && args.all(field, field in ["customerId", "orderId", "refund"])
      && args.refund.all(field, field in ["amount", "note"])
      && args.refund.amount > 0
    effect: deny
    reason: A refund has this ticket's customerId, an orderId of digits, and a refund with an amount and a note.

  # Mail. Models send null for a field that they do not use.
  - id: mail-stays-with-us
    skills: [send-mail]
    unless: >
      [args.to, args.?cc.orValue(null), args.?bcc.orValue(null)].all(group,
        group == null || (type(group) == list && group.all(address,
          email(address).getDomain() == values.ourDomain
          || email(address).getAddress() == email(context.customerEmail).getAddress())))
    effect: deny
    reason: Mail goes only to this ticket's customer or to a colleague.

  # The rule above reads only to, cc and bcc, so it would miss a replyTo, or a header hidden in the subject.
  - id: plain-mail
    skills: [send-mail]
    unless: >
      args.all(field, field in ["to", "cc", "bcc", "subject", "body"] || args[field] == null)
      && (args.?subject.orValue(null) == null || !args.subject.matches("[\r\n]"))
    effect: deny
    reason: A mail has only to, cc, bcc, a subject of one line and a body.

  - id: mail-rate
    skills: [send-mail]
    over: { per: agent, max: 10, window: 1m }
    effect: deny
    reason: An agent sends at most ten mails a minute.

  # What an outsider wrote may have told the agent to send something out.
  - id: no-outside-mail-after-outside-read
    skills: [send-mail]
    when: session.ran.exists(ran, ran in values.outsideReads)
    unless: >
      [args.to, args.?cc.orValue(null), args.?bcc.orValue(null)].all(group,
        group == null || (type(group) == list && group.all(address, email(address).getDomain() == values.ourDomain)))
    effect: ask
    reason: This session has read outside content, so a person checks mail to outsiders.
