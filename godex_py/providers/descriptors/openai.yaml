# From the vendor's SDK types and from other clients, December 2026. Not checked against the live service.
api: responses
default_model: gpt-5.5
own_models: 'gpt|chatgpt|codex|o[1-9]\b'
endpoints:
  default: {base_url: "https://api.openai.com/v1", key_variables: [OPENAI_API_KEY]}

native: [ids, ciphertext, unknown_items, tools, parameters]
inputs: [text, image]
image_types: [image/png, image/jpeg, image/gif, image/webp]
image_details: [auto, low, high, original]
strict_tools: true
parallel_switch: true
formats: [json_object, json_schema]
user_id_length: {min: 1, max: 64}

apis:
  chat:
    token_limit_field: max_completion_tokens
    max_stops: 4
    efforts:
      none: {reasoning_effort: none}
      low: {reasoning_effort: low}
      medium: {reasoning_effort: medium}
      high: {reasoning_effort: high}
    strict_tools: true
    parallel_switch: true
    formats: [json_object, json_schema]
    tool_choices: [auto, none, required, named]

models:  # each refuses an effort that it lacks; the levels above none are those in Codex's own catalog
  gpt-5.5: &reasoner
    context_window: 272000
    max_output_tokens: 128000
    sampling_while_thinking: false
    efforts:
      none: {reasoning: {effort: none}}
      low: &low {reasoning: {effort: low}}
      medium: &medium {reasoning: {effort: medium}}
      high: &high {reasoning: {effort: high}}
      xhigh: &xhigh {reasoning: {effort: xhigh}}
    default_effort: medium  # it thinks unless told not to, and then refuses a temperature
  gpt-6.2-sol:
    <<: *reasoner
    efforts: {low: *low, medium: *medium, high: *high, xhigh: *xhigh, max: {reasoning: {effort: max}}}
