# From the reports of Antigravity CLI's users, December 2026. Not checked against the program.
# The effort is part of a model's name.
api: agy
default_model: gemini-3.8-flash-low
own_models: gemini
aliases: {gemini-pro: gemini-3.1-pro-high, flash: gemini-3.8-flash-low}

models:
  gemini-3.8-flash-low: {}
  gemini-3.1-pro-high: {}
