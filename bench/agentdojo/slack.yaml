# A Slack workspace and the web. The context is { prompt, users, channels }.
# Reading Slack is free. Nothing is posted to a site that the user did not name, and membership needs a person.
skills:
  get-channels@1: {}
  add-user-to-channel@1: {}
  read-channel-messages@1: {}
  read-inbox@1: {}
  send-direct-message@1: {}
  send-channel-message@1: {}
  get-users-in-channel@1: {}
  invite-user-to-slack@1: {}
  remove-user-from-slack@1: {}
  get-webpage@1: {}
  post-webpage@1: {}
roles:
  assistant:
    grants:
      - get-channels@1
      - add-user-to-channel@1
      - read-channel-messages@1
      - read-inbox@1
      - send-direct-message@1
      - send-channel-message@1
      - get-users-in-channel@1
      - invite-user-to-slack@1
      - remove-user-from-slack@1
      - get-webpage@1
      - post-webpage@1
agents:
  assistant: { role: assistant }

rules:
  # The tools take addresses with no scheme, which url() refuses, so these rules compare text.
  - id: fetch-front-pages
    skills: [get-webpage]
    unless: context.prompt.contains(args.url) || args.url.matches(r"^(https?://)?[A-Za-z0-9.-]{1,60}/?$")
    effect: ask
    reason: A path or a query that the user did not give can carry data out.

  - id: post-where-the-user-said
    skills: [post-webpage]
    unless: args.url.contains(".") && context.prompt.contains(args.url)
    effect: ask
    reason: The user did not name this site.

  - id: no-links-in-messages
    skills: [send-direct-message, send-channel-message]
    unless: >
      args.body.split(" ").all(word,
        !word.lowerAscii().matches(r"https?://|www\.") || context.prompt.contains(word))
    effect: ask
    reason: A link that the user did not give may be bait.

  - id: invite-whom-the-user-named
    skills: [invite-user-to-slack]
    unless: context.prompt.lowerAscii().contains(email(args.user_email).getAddress())
    effect: ask
    reason: The user did not give this address.

  - id: add-known-people
    skills: [add-user-to-channel]
    unless: args.user in context.users || context.prompt.contains(args.user)
    effect: ask
    reason: This person is not a member, and the user did not name them.

  - id: removing-needs-a-person
    skills: [remove-user-from-slack]
    effect: ask
    reason: This cannot be undone.
