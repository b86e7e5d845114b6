policy: policy.yaml

tests:
  - name: a refund is free to $100, needs the lead to $1,000, and two approvers above
    openedBy: &helpdesk helpdesk@example.com
    context: &ticket { customerId: c1, customerEmail: Customer@example.org }
    steps:
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 100 } },
          expect: allow,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 100.01 } },
          expect: ask,
          rule: large-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 1000 } },
          expect: ask,
          rule: large-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 1000.01 } },
          expect: ask,
          rule: very-large-refund,
        }

  - name: an amount that is text, negative, missing or in another currency is refused
    openedBy: *helpdesk
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: "500" } },
          expect: deny,
          code: rule_unreadable,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: -5000 } },
          expect: deny,
          rule: customer-daily-total,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: [5] } },
          expect: deny,
          rule: plain-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 99, currency: BTC } },
          expect: deny,
          rule: plain-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, amount: 5000 },
          expect: deny,
          code: rule_unreadable,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, amount: 5000, refund: { amount: 5 } },
          expect: deny,
          rule: plain-refund,
        }

  - name: all agents together refund a customer $2,000 a day
    openedBy: *helpdesk
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 1, refund: { amount: 1000 } },
          expect: ask,
          approve: true,
        }
      - {
          agent: night-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 2, refund: { amount: 950 } },
          expect: ask,
          approve: true,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 3, refund: { amount: 50 } },
          expect: allow,
        }
      - {
          agent: night-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 4, refund: { amount: 0.01 } },
          expect: deny,
          rule: customer-daily-total,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 4, refund: { amount: 500 } },
          expect: deny,
          rule: customer-daily-total,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 4, refund: { amount: 100 } },
          expect: allow,
          after: 1d,
        }

  - name: an order is refunded three times, however its id is spelt
    openedBy: *helpdesk
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 5 } },
          expect: allow,
          times: 3,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 5 } },
          expect: deny,
          rule: three-refunds-an-order,
          after: 90d,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: "7", refund: { amount: 5 } },
          expect: deny,
          rule: three-refunds-an-order,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: "07", refund: { amount: 5 } },
          expect: deny,
          rule: plain-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: "7 ", refund: { amount: 5 } },
          expect: deny,
          rule: plain-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7.5, refund: { amount: 5 } },
          expect: deny,
          rule: plain-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 8, refund: { amount: 5 } },
          expect: allow,
        }

  - name: another customer id does not start another total
    openedBy: *helpdesk
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: C1, orderId: 7, refund: { amount: 5 } },
          expect: deny,
          rule: plain-refund,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c2, orderId: 7, refund: { amount: 5 } },
          expect: deny,
          rule: plain-refund,
        }

  - name: mail goes to the customer and to colleagues
    openedBy: *helpdesk
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [customer@example.org], subject: Your order, body: Refunded. },
          expect: allow,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [CUSTOMER@example.org], cc: [lead@Example.com] },
          expect: allow,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [customer@example.org], cc: null, bcc: null, subject: null },
          expect: allow,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [stranger@example.net] },
          expect: deny,
          rule: mail-stays-with-us,
        }

  - name: an outside address cannot be slipped in
    openedBy: *helpdesk
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["a@example.com.example.net"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["a@notexample.com"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["a@example.net, b@example.com"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["b@example.com <a@example.net>"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["a%example.net@example.com"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["a@example.net@example.com"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["b@example.com\nBcc: a@example.net"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: ["b@ex\u0430mple.com"] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [b@example.com, a@example.net] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [b@example.com], cc: [a@example.net] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: a@example.net },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: { b@example.com: a@example.net } },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [b@example.com], bcc: [a@example.net] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [b@example.com], replyTo: a@example.net },
          expect: deny,
          rule: plain-mail,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [b@example.com], subject: "Hi\r\nBcc: a@example.net" },
          expect: deny,
          rule: plain-mail,
        }

  - name: a session with no ticket refunds nobody, and mails only colleagues
    openedBy: *helpdesk
    steps:
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 5 } },
          expect: deny,
          rule: plain-refund,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [customer@example.org] },
          expect: deny,
          rule: mail-stays-with-us,
        }
      - { agent: support-bot, skill: send-mail@1, args: { to: [lead@example.com] }, expect: allow }

  - name: an agent sends ten mails in any minute
    openedBy: *helpdesk
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [lead@example.com] },
          expect: allow,
          times: 10,
          after: 50s,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [lead@example.com] },
          expect: deny,
          rule: mail-rate,
          after: 20s,
        }
      - { agent: night-bot, skill: send-mail@1, args: { to: [lead@example.com] }, expect: allow }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [lead@example.com] },
          expect: allow,
          after: 41s,
        }

  - name: after an outside read, a person checks mail to outsiders
    openedBy: *helpdesk
    context: *ticket
    steps:
      - { agent: support-bot, skill: read-order@1, args: { orderId: 7 }, expect: allow }
      - { agent: support-bot, skill: send-mail@1, args: { to: [customer@example.org] }, expect: allow }
      - { agent: support-bot, skill: read-mail@1, args: { id: 1 }, expect: allow }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [customer@example.org] },
          expect: ask,
          rule: no-outside-mail-after-outside-read,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [lead@example.com], cc: [customer@example.org] },
          expect: ask,
          rule: no-outside-mail-after-outside-read,
        }
      - {
          agent: support-bot,
          skill: send-mail@1,
          args: { to: [lead@example.com], cc: null, bcc: [customer@example.org] },
          expect: ask,
          rule: no-outside-mail-after-outside-read,
        }
      - {
          agent: night-bot,
          skill: send-mail@1,
          args: { to: [customer@example.org] },
          expect: ask,
          rule: no-outside-mail-after-outside-read,
        }
      - { agent: support-bot, skill: send-mail@1, args: { to: [lead@example.com] }, expect: allow }

  - name: nothing runs in a session that the agent opened, whatever context it chose
    openedBy: bot@example.com
    context: *ticket
    steps:
      - {
          agent: support-bot,
          skill: read-order@1,
          args: { orderId: 7 },
          expect: deny,
          rule: helpdesk-sessions,
        }
      - {
          agent: support-bot,
          skill: refund@1,
          args: { customerId: c1, orderId: 7, refund: { amount: 1 } },
          expect: deny,
          rule: helpdesk-sessions,
        }
