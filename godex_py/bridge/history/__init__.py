"""History repair: any list of input items becomes a list of messages that the provider accepts.

repair.py           `History`, the entry point, which reads the items one at a time
assistant_turn.py   groups the model's reasoning, text and calls with the results of those calls
signed_turn.py      puts an assistant turn that has signatures back in its original order
content.py          decides which texts, images and files the model sees
passthrough.py      decides which items go unchanged to a provider that speaks Responses itself
slots.py            holds the messages so far, encoded where it can
reshaping.py        rearranges them for a model that accepts only some sequences of messages
shortening.py       cuts a list of items down to a size, for compaction; `History` does not use it

`control_characters.py` spells those out for a provider that refuses them.
"""
