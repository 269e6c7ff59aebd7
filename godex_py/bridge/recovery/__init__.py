"""The policy for getting past a refusal that no descriptor foresaw. `responses/recovery.py` carries it out.

- `refusals.py` tells which errors a simpler request could avoid.
- `simplifications.py` lists the changes of capabilities that make a request simpler, in the order of their harm.
  `changes.py` works out those that depend on the model.
- `steps.py` applies them to a model, and `media.py` chooses among a request's images.
- `search.py` gives the next try after each refusal: `order.py` picks its steps, and `budget.py` how many of them.
- `lessons.py` decides for whom the result holds.
"""
