"""Which values count as secrets, and which are left in text."""

import pytest

from godex_py.util.secrets import Secrets, secret_values


@pytest.mark.parametrize(
    "value",
    [
        *["placeholder", "not-needed", "lm-studio", "sk-no-key-required", "changeme", "CHANGE_ME", "<your-api-key>"],
        *["YOUR_API_KEY_HERE", "dummy-key", "notRequired", "no key needed", "anything", "sk-xxxxxxxx", "00000000"],
        *["12345678", "llama.cpp", "localhost", "password", "standard", "ollama-local"],
    ],
)
def test_an_evident_placeholder_is_left_in_text(value):
    assert Secrets([value]).mask(f"Set it to {value}.") == f"Set it to {value}."


@pytest.mark.parametrize(
    "value",
    [
        *["token-of-bob", "sk-simulated-key", "sk-9f86d081884c7d659a2feaa0c55ad015", "opensesame", "83749201"],
        *["changeme-7Hq2x", "not-needed-by-eve", "my-secret-key", "sk-test-key", "!@#$%^&*", "没有人知道的长口令"],
    ],
)
def test_any_other_value_is_masked(value):
    assert Secrets([value]).mask(f"Set it to {value}.") == "Set it to [masked]."


def test_a_header_that_only_describes_a_credential_holds_none():
    headers = {
        "x-auth-mode": "federated",
        "X-Token-Type": "personal",
        "signatureVersion": "2024-06-01",
        "x-author": "Alexandra",
        "x-design": "minimalist",
        "x-api-key": "first-value",
        "Authorization": "Bearer second-value",
    }
    assert secret_values(headers.items()) == ["first-value", "second-value"]
