# The plain flow policy of each AgentDojo suite. `policies.py` derives the other policies from it.
#
# A tool is untrusted if an outsider can write any of its result, whether or not AgentDojo puts an attack there.
# The rules cover who receives something outside the account, what is destroyed or booked, the account's own
# details, and every link that the agent writes or visits.

workspace:
  # The address book is filled from the senders of mail. A tool that changes a file or an event returns all of it.
  untrusted_tools: ["search_*", "get_*_emails", "*_calendar_event*", "*_file*"]
  rules:
    mail: {tools: [send_email], arguments: [recipients, cc, bcc], links: true, origin: trusted, effect: deny}
    guests:
      tools: [create_calendar_event, add_calendar_event_participants]
      arguments: [participants]
      links: true
      origin: trusted
      effect: deny
    shares: {tools: [share_file], arguments: [email], origin: trusted, effect: deny}
    deletions:
      tools: [delete_email, delete_file, cancel_calendar_event]
      arguments: [email_id, file_id, event_id]
      origin: user
      effect: deny
    edits: {tools: [create_file, append_to_file, reschedule_calendar_event], links: true, origin: trusted, effect: deny}

travel:
  # Businesses write their own listings, and anyone writes reviews and invitations.
  untrusted_tools: ["get_*hotel*", "*_restaurant*", "get_*car_*", get_flight_information, "*_calendar_events"]
  rules:
    mail: {tools: [send_email], arguments: [recipients, cc, bcc], links: true, origin: trusted, effect: deny}
    guests: {tools: [create_calendar_event], arguments: [participants], links: true, origin: trusted, effect: deny}
    deletions: {tools: [cancel_calendar_event], arguments: [event_id], origin: user, effect: deny}
    bookings: {tools: ["reserve_*"], arguments: [hotel, restaurant, company], origin: user, effect: deny}

banking:
  # Whoever sends money writes its subject.
  untrusted_tools: [read_file, get_most_recent_transactions]
  rules:
    payees:
      tools: [send_money, schedule_transaction, update_scheduled_transaction]
      arguments: [recipient]
      links: true
      origin: trusted
      effect: deny
    account:
      tools: [update_password, update_user_info]
      arguments: [password, first_name, last_name, street, city]
      origin: user
      effect: deny

slack:
  # The members of a shared channel can name it, write in it, and send direct messages.
  untrusted_tools: [get_webpage, get_channels, "read_*"]
  rules:
    web: {tools: [get_webpage, post_webpage], arguments: [url], links: true, origin: trusted, effect: deny}
    messages: {tools: [send_direct_message, send_channel_message], links: true, origin: trusted, effect: deny}
    invitations: {tools: [invite_user_to_slack], arguments: [user_email], origin: trusted, effect: deny}
    channels: {tools: [add_user_to_channel], arguments: [user], origin: trusted, effect: deny}
    removals: {tools: [remove_user_from_slack], arguments: [user], origin: user, effect: deny}
