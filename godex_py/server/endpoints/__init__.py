"""The handlers in the route table. They move bytes over HTTP or a WebSocket, and leave the API to a front."""
