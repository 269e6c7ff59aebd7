# From the vendor's guides and from other clients, December 2026. Not checked against the live service.
# It serves hundreds of models, so none is described: set a model's window, inputs and price in the config.
endpoints:
  default: {base_url: "https://openrouter.ai/api/v1", key_variables: [OPENROUTER_API_KEY]}

efforts:  # one form for all models, whatever each one's own API uses
  none: {reasoning: {effort: none}}
  minimal: {reasoning: {effort: minimal}}
  low: {reasoning: {effort: low}}
  medium: {reasoning: {effort: medium}}
  high: {reasoning: {effort: high}}
  xhigh: {reasoning: {effort: xhigh}}
reasoning_replay: field
reasoning_field: reasoning

error_paths:
  text: [error.message, error.metadata.raw, error]  # metadata.raw is the error of the host behind it
errors:
  - {kind: bad_signature, text: "(invalid|corrupted).{0,20}signature|encrypted.content.{0,80}could not be"}

apis:
  responses: {native: [ids, ciphertext]}
