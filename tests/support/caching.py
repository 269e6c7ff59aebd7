"""A provider's prompt cache, for simulated usage: four bytes are a token, and the longest known prefix is cached."""

import json
from os.path import commonprefix

from tests.support.items import usage
from tests.support.simulator import Wire, stream


class PromptCache:
    def __init__(self, vendor="deepseek"):
        self.vendor = vendor
        self.prompts = []

    def answering(self, reply):
        def step(body):
            prompt = json.dumps([body["model"], body.get("tools"), body["messages"]])
            cached = max((len(commonprefix([prompt, known])) for known in self.prompts), default=0)  # noqa: RUF071
            self.prompts.append(prompt)
            counts = {"prompt_tokens": len(prompt) // 4, "prompt_tokens_details": {"cached_tokens": cached // 4}}
            *chunks, done = stream(self.vendor, body, reply)
            return Wire([*chunks, usage(**counts, completion_tokens=10), done])

        return step
