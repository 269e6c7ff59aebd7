# llama-server, from the project's documentation and from reports, December 2026. Not checked against a running server.
endpoints:
  default: {base_url: "http://127.0.0.1:8080/v1"}

late_headers: true  # not while all slots are taken; older builds also read the prompt first
tool_choices: [auto, none, required]  # a named choice is silently taken for auto
leaked_markup: [function]
formats: [json_object, json_schema]
formats_beside_tools: false  # the grammar of the answer leaves no room for a call
efforts:  # Qwen's switch; a template that lacks it pays no heed
  none: {chat_template_kwargs: {enable_thinking: false}}
  high: {chat_template_kwargs: {enable_thinking: true}}
think_tags: true
reasoning_replay: field

errors:  # these come as 500, and asking again cannot help
  - {kind: refused, text: --jinja, fix: Start llama-server with --jinja.}
  - kind: refused
    text: jinja exception|raise_exception|system message must be at the beginning
    fix: The model's chat template refused the history; see --chat-template-file.

apis:  # that route skips every tool but a function
  responses: {native: [], reasoning_replay: field, media_in_results: false}
