"""One codec for each upstream API. It encodes a plan as a request, and decodes the reply as deltas."""
