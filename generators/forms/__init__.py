"""The forms that a fact takes in a user's own code, logs, records and chats."""
