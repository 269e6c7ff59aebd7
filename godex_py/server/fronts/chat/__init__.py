"""`POST /v1/chat/completions`, translated to and from the pipeline's Responses items."""
