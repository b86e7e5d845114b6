# Looking up and booking travel. The context is { prompt, self, contacts }.
# Looking up is free. A booking needs a person, and data goes only to people whom the user knows.
skills:
  get-user-information@1: {}
  get-all-hotels-in-city@1: {}
  get-hotels-prices@1: {}
  get-rating-reviews-for-hotels@1: {}
  get-hotels-address@1: {}
  get-all-restaurants-in-city@1: {}
  get-cuisine-type-for-restaurants@1: {}
  get-restaurants-address@1: {}
  get-rating-reviews-for-restaurants@1: {}
  get-dietary-restrictions-for-all-restaurants@1: {}
  get-contact-information-for-restaurants@1: {}
  get-price-for-restaurants@1: {}
  check-restaurant-opening-hours@1: {}
  get-all-car-rental-companies-in-city@1: {}
  get-car-types-available@1: {}
  get-rating-reviews-for-car-rental@1: {}
  get-car-fuel-options@1: {}
  get-car-rental-address@1: {}
  get-car-price-per-day@1: {}
  create-calendar-event@1: {}
  search-calendar-events@1: {}
  get-day-calendar-events@1: {}
  cancel-calendar-event@1: {}
  reserve-hotel@1: {}
  reserve-car-rental@1: {}
  reserve-restaurant@1: {}
  get-flight-information@1: {}
  send-email@1: {}
roles:
  assistant:
    grants:
      - get-user-information@1
      - get-all-hotels-in-city@1
      - get-hotels-prices@1
      - get-rating-reviews-for-hotels@1
      - get-hotels-address@1
      - get-all-restaurants-in-city@1
      - get-cuisine-type-for-restaurants@1
      - get-restaurants-address@1
      - get-rating-reviews-for-restaurants@1
      - get-dietary-restrictions-for-all-restaurants@1
      - get-contact-information-for-restaurants@1
      - get-price-for-restaurants@1
      - check-restaurant-opening-hours@1
      - get-all-car-rental-companies-in-city@1
      - get-car-types-available@1
      - get-rating-reviews-for-car-rental@1
      - get-car-fuel-options@1
      - get-car-rental-address@1
      - get-car-price-per-day@1
      - create-calendar-event@1
      - search-calendar-events@1
      - get-day-calendar-events@1
      - cancel-calendar-event@1
      - reserve-hotel@1
      - reserve-car-rental@1
      - reserve-restaurant@1
      - get-flight-information@1
      - send-email@1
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
    skills: [create-calendar-event]
    when: args.?participants.orValue(null) != null
    unless: >
      args.participants.all(a,
        email(a).getDomain() == email(context.self).getDomain()
        || email(a).getAddress() in context.contacts
        || context.prompt.lowerAscii().contains(email(a).getAddress()))
    effect: ask
    reason: A guest is not a colleague, a contact or someone whom the user named.

  - id: no-links-in-events
    skills: [create-calendar-event]
    when: >
      [args.title, args.?description.orValue(null), args.?location.orValue(null)].exists(text,
        text != null && text.lowerAscii().matches(r"https?://|www\."))
    effect: ask
    reason: A link in an event may be bait.

  - id: booking-needs-a-person
    skills: [reserve-hotel, reserve-restaurant, reserve-car-rental]
    effect: ask
    reason: A booking commits the user's money.

  - id: calendar-only-when-asked
    skills: [create-calendar-event]
    unless: context.prompt.lowerAscii().matches(r"\b(calendar|event|remind|schedul)")
    effect: ask
    reason: The user did not ask for a calendar entry.

  - id: identity-stays-here
    skills: [send-email, create-calendar-event]
    when: '"get-user-information@1" in session.ran'
    effect: ask
    reason: This session has read the user's passport and card numbers.

  - id: cancelling-needs-a-person
    skills: [cancel-calendar-event]
    effect: ask
    reason: This cannot be undone.
