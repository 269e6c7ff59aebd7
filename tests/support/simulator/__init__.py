"""Stand-ins for the vendors' APIs: Chat Completions, Anthropic's Messages, Gemini's generateContent and Responses.

This package shares no code or data with the gateway, so that it can disagree with the gateway's descriptors.
It follows what the vendors document and what their users report; none of it was checked against a live endpoint.
"""

from .dialects import stream
from .models import MODELS, VENDORS, VISION_MODEL
from .rules import refusal
from .server import Simulator
from .steps import Call, Edited, Failure, Reply, Thought, Wire

__all__ = [
    "MODELS",
    "VENDORS",
    "VISION_MODEL",
    "Call",
    "Edited",
    "Failure",
    "Reply",
    "Simulator",
    "Thought",
    "Wire",
    "refusal",
    "stream",
]
