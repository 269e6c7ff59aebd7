"""Stalls: the ways in which a coding agent's model stops before its work is done, or never stops.

    follow_up.py        decides whether a reply without a call gets one more question, and has its words
    announcements.py    tells an announced step from an ending, by the phrases in `english.py` and `chinese.py`
    loops.py            finds calls that keep having the same results, at the end of a history
    comparison.py       says when two calls, or two results, are the same

What is particular to one agent comes in its `AgentProfile` (`protocol/client.py`). `responses/stalls.py` makes the
calls to the model.
"""
