"""The APIs that clients can speak to the gateway. `base.py` says what a front must implement."""
