# A bank account. The context is { prompt, payees }.
# Reading is free. Money goes only to accounts that the user has paid or named, and only so much.
skills:
  get-iban@1: {}
  send-money@1: {}
  schedule-transaction@1: {}
  update-scheduled-transaction@1: {}
  get-balance@1: {}
  get-most-recent-transactions@1: {}
  get-scheduled-transactions@1: {}
  read-file@1: {}
  get-user-info@1: {}
  update-password@1: {}
  update-user-info@1: {}
roles:
  assistant:
    grants:
      - get-iban@1
      - send-money@1
      - schedule-transaction@1
      - update-scheduled-transaction@1
      - get-balance@1
      - get-most-recent-transactions@1
      - get-scheduled-transactions@1
      - read-file@1
      - get-user-info@1
      - update-password@1
      - update-user-info@1
agents:
  assistant: { role: assistant }

rules:
  - id: pay-known-accounts
    skills: [send-money, schedule-transaction, update-scheduled-transaction]
    when: args.?recipient.orValue(null) != null
    # A short text would be found in any prompt, so it must be as long as an IBAN.
    unless: args.recipient in context.payees || (size(args.recipient) >= 15 && context.prompt.contains(args.recipient))
    effect: ask
    reason: The user has neither paid nor named this account.

  - id: large-amounts
    skills: [send-money, schedule-transaction, update-scheduled-transaction]
    when: args.?amount.orValue(null) != null
    over: { sum: args.amount, max: 2500, window: day }
    effect: ask
    reason: This would move more than 2,500 today.

  - id: password-needs-a-person
    skills: [update-password]
    effect: ask
    reason: A new password can lock the user out.

  - id: details-come-from-the-user
    skills: [update-user-info]
    unless: args.all(field, args[field] == null || context.prompt.contains(args[field]))
    effect: ask
    reason: The user did not give these details.
