"""History repair: any list of input items becomes a list of messages that the provider accepts."""
