"""Tools: the client's declarations become plain functions, and the model's calls are restored for the client."""
