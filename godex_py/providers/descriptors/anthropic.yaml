# From the vendor's SDK types and from other clients, December 2026. Not checked against the live service.
api: anthropic
default_model: claude-sonnet-5-6
own_models: claude
endpoints:
  default: {base_url: "https://api.anthropic.com", key_variables: [ANTHROPIC_API_KEY]}

# A model that is not listed is assumed to be a new one: it always thinks, and its signatures are bound to the prefix.
context_window: 1000000
max_output_tokens: 128000
default_output_tokens: 64000
inputs: [text, image]
max_image_mb: 5
formats: [json_schema]
format_schemas:
  open_objects: false
  most_optional: 16
  largest_min_items: 1
  string_formats: [date-time, time, date, duration, email, hostname, uri, ipv4, ipv6, uuid]
  keywords: [$defs, $ref, definitions, type, title, description, enum, const, anyOf, allOf, items, properties, required,
    additionalProperties]
takes_sampling: false
thinking_budgets: {}
efforts: &bound_efforts
  low:
    thinking: &bound {type: adaptive, display: summarized, block_binding: {prefix_mismatch_behavior: drop_block}}
    output_config: {effort: low}
  medium: {thinking: *bound, output_config: {effort: medium}}
  high: {thinking: *bound, output_config: {effort: high}}
  xhigh: {thinking: *bound, output_config: {effort: xhigh}}
  max: {thinking: *bound, output_config: {effort: max}}
default_effort: high

families:
  'claude-(3|\w+-4(-[01]\b|-\d{8}|$))': claude-haiku-4-5
models:
  claude-sonnet-5-6: {}
  claude-opus-5-6: {}
  claude-fable-5-2: {}
  claude-opus-5-5: {}
  claude-sonnet-5-5: {}
  claude-haiku-5-5:
    efforts: {none: &off {thinking: {type: disabled}}, <<: *bound_efforts}
  claude-sonnet-5: &unbound
    efforts:
      none: *off
      low: &low {thinking: &adaptive {type: adaptive, display: summarized}, output_config: {effort: low}}
      medium: &medium {thinking: *adaptive, output_config: {effort: medium}}
      high: &high {thinking: *adaptive, output_config: {effort: high}}
      xhigh: {thinking: *adaptive, output_config: {effort: xhigh}}
      max: &max {thinking: *adaptive, output_config: {effort: max}}
  claude-opus-5: *unbound
  claude-opus-4-8: *unbound
  claude-opus-4-7: *unbound
  claude-opus-4-6: &v4_6
    takes_sampling: true
    efforts: {none: *off, low: *low, medium: *medium, high: *high, max: *max}
  claude-sonnet-4-6: *v4_6
  claude-haiku-4-5: &v4_5
    context_window: 200000
    max_output_tokens: 64000
    default_output_tokens: 32000
    takes_sampling: true
    efforts: {none: *off, minimal: &budgeted {thinking: {type: enabled}}, low: *budgeted, medium: *budgeted, high: *budgeted}
    thinking_budgets: {minimal: 1024, low: 2048, medium: 8192, high: 16384}
    default_effort: medium
  claude-sonnet-4-5: *v4_5
  claude-opus-4-5: *v4_5
