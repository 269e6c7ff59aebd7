# From the project's documentation and from other clients, December 2026. Not checked against a running server.
# The window is a setting of the server, so give each model its context_window in the config.
endpoints:
  default: {base_url: "http://127.0.0.1:11434/v1"}

late_headers: true  # none come until the model is loaded and has read the prompt
overflows_silently: true
leaked_markup: [function]
formats: [json_object]
think_tags: true
reasoning_replay: field
reasoning_field: reasoning
# No efforts: their names depend on the model, and Codex would request an effort even from a model that cannot think.

errors:
  - {kind: refused, status: [404], text: model .* not found, fix: "Fetch it with `ollama pull`, or see `godex models`."}
  - {kind: refused, text: does not support tools, fix: "Use another model, or set takes_tools to false for this one."}

apis:
  responses: {native: [], reasoning_replay: field, media_in_results: false}
