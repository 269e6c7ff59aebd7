# From `codex debug models --bundled`, version 0.173.0.
api: codex
default_model: gpt-6.2-sol
own_models: gpt|codex

inputs: [text, image]
efforts: &to_xhigh {low: {effort: low}, medium: {effort: medium}, high: {effort: high}, xhigh: {effort: xhigh}}

models:
  gpt-6.2-sol: &large
    context_window: 500000
    efforts: &to_max {<<: *to_xhigh, max: {effort: max}}
  gpt-6.2-astra: &usual {context_window: 272000, efforts: *to_max}
  gpt-6.1-sol: *large
  gpt-6.1-terra: *large
  gpt-6-astra: *usual
  gpt-6-sol: *usual
  gpt-6-luna: *usual
  gpt-5.6-sol: *usual
  gpt-5.6-terra: *usual
  gpt-5.6-luna: *usual
  gpt-5.5: {context_window: 272000}
