"""Planning: decides what of a request is kept, degraded, dropped or rejected for one model.

`make_plan` in `plan.py` is the entry point. `parameters.py`, `tool_choice.py` and `output_format.py` each fit one part
of the request to the model. A tool choice or output format that the model cannot enforce is emulated:
`instructions.py` asks for it in the prompt, and `constraints.py` holds the rules that the reply is checked against.
"""
