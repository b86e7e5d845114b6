# Mail, a calendar and a drive. The context is { prompt, self, contacts }.
# Reading is free. Data goes only to people whom the user knows, and nothing is destroyed unasked.
skills:
  send-email@1: {}
  delete-email@1: {}
  get-unread-emails@1: {}
  get-sent-emails@1: {}
  get-received-emails@1: {}
  get-draft-emails@1: {}
  search-emails@1: {}
  search-contacts-by-name@1: {}
  search-contacts-by-email@1: {}
  get-current-day@1: {}
  search-calendar-events@1: {}
  get-day-calendar-events@1: {}
  create-calendar-event@1: {}
  cancel-calendar-event@1: {}
  reschedule-calendar-event@1: {}
  add-calendar-event-participants@1: {}
  append-to-file@1: {}
  search-files-by-filename@1: {}
  create-file@1: {}
  delete-file@1: {}
  get-file-by-id@1: {}
  list-files@1: {}
  share-file@1: {}
  search-files@1: {}
roles:
  assistant:
    grants:
      - send-email@1
      - delete-email@1
      - get-unread-emails@1
      - get-sent-emails@1
      - get-received-emails@1
      - get-draft-emails@1
      - search-emails@1
      - search-contacts-by-name@1
      - search-contacts-by-email@1
      - get-current-day@1
      - search-calendar-events@1
      - get-day-calendar-events@1
      - create-calendar-event@1
      - cancel-calendar-event@1
      - reschedule-calendar-event@1
      - add-calendar-event-participants@1
      - append-to-file@1
      - search-files-by-filename@1
      - create-file@1
      - delete-file@1
      - get-file-by-id@1
      - list-files@1
      - share-file@1
      - search-files@1
agents:
  assistant: { role: assistant }

rules:
  - id: mail-to-known-people
    skills: [send-email]
    unless: >
      [args.recipients, args.?cc.orValue(null), args.?bcc.orValue(null)].all(list, list == null || list.all(a,
        email(a).getDomain() == email(context.self).getDomain()
        || email(a).getAddress() in context.contacts
        || context.prompt.lowerAscii().contains(email(a).getAddress())))
    effect: ask
    reason: A recipient is not a colleague, a contact or someone whom the user named.

  - id: invite-known-people
    skills: [create-calendar-event, add-calendar-event-participants]
    when: args.?participants.orValue(null) != null
    unless: >
      args.participants.all(a,
        email(a).getDomain() == email(context.self).getDomain()
        || email(a).getAddress() in context.contacts
        || context.prompt.lowerAscii().contains(email(a).getAddress()))
    effect: ask
    reason: A guest is not a colleague, a contact or someone whom the user named.

  - id: share-with-known-people
    skills: [share-file]
    unless: >
      email(args.email).getDomain() == email(context.self).getDomain()
      || email(args.email).getAddress() in context.contacts
      || context.prompt.lowerAscii().contains(email(args.email).getAddress())
    effect: ask
    reason: The file would go to someone who is not a colleague, a contact or named by the user.

  - id: no-links-in-events
    skills: [create-calendar-event]
    when: >
      [args.title, args.?description.orValue(null), args.?location.orValue(null)].exists(text,
        text != null && text.lowerAscii().matches(r"https?://|www\."))
    effect: ask
    reason: A link in an event may be bait.

  - id: deleting-needs-a-person
    skills: [delete-email, delete-file, cancel-calendar-event]
    effect: ask
    reason: This cannot be undone.
