# llama-server, from the project's documentation and from reports, December 2026. Not checked against a running server.
endpoints:
  default: {base_url: "http://127.0.0.1:8080/v1"}

late_headers: true  # none come while all slots are busy; older builds also read the prompt first
tool_choices: [auto, none, required]  # a named choice is silently treated as auto
leaked_markup: [function]
formats: [json_object, json_schema]
formats_beside_tools: false  # the grammar of the answer leaves no room for a call
efforts:  # Qwen's switch; a chat template that lacks it ignores it
  none: {chat_template_kwargs: {enable_thinking: false}}
  high: {chat_template_kwargs: {enable_thinking: true}}
think_tags: true
reasoning_replay: field

errors:  # these come as HTTP 500, although a retry cannot help
  - {kind: refused, text: --jinja, fix: Start llama-server with --jinja.}
  - kind: refused
    text: jinja exception|raise_exception|system message must be at the beginning
    fix: The model's chat template refused the history; see --chat-template-file.

apis:  # its Responses route ignores all tools except functions
  responses: {native: [], reasoning_replay: field, media_in_results: false}
