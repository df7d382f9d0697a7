"""A fact takes the form of the user's own code, logs, records or chats, so that it does not stand out."""
