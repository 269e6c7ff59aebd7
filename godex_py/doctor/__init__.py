"""The work behind `godex doctor`: finds what keeps the gateway from working, and says how to fix it.

`checks` inspects this machine and sends nothing to a provider. `probe` sends small requests to one model. Both return
findings, which `report` collects.
"""
