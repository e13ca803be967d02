"""What the layers share: messages, runs, events, errors, and the protocols between them."""
