"""One codec for each upstream API. A codec encodes a plan as a request, and reads the reply as neutral deltas."""
