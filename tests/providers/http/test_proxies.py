"""The proxy is chosen by the address that is called, which need not be the provider's."""

import pytest

from godex_py.config import Server
from godex_py.doctor.checks.proxies import check_proxies
from godex_py.util.validation import ConfigError
from tests.support.offline import make_gateway
from tests.support.raw_host import RawHost, gateway_on

FAR = "http://far.invalid"


def test_a_model_elsewhere_goes_through_the_proxy_though_its_provider_is_on_loopback(tmp_path):
    host, provider = RawHost(), {"models": {"far": {"base_url": FAR}}}
    with RawHost() as proxy, gateway_on(host, tmp_path, provider, {"HTTP_PROXY": proxy.url}) as served:
        served.post(model="deepseek/far")
        served.post()
    assert proxy.heads == [f"POST {FAR}/chat/completions HTTP/1.1"]
    assert host.heads == ["POST /chat/completions HTTP/1.1"]


def test_a_model_on_loopback_skips_the_proxy_of_its_provider(tmp_path):
    host = RawHost()
    provider = {"endpoint": {"base_url": FAR}, "models": {"near": {"base_url": host.url}}}
    with RawHost() as proxy, gateway_on(host, tmp_path, provider, {"HTTP_PROXY": proxy.url}) as served:
        served.post(model="deepseek/near")
    assert proxy.heads == []
    assert host.heads == ["POST /chat/completions HTTP/1.1"]


def test_the_checks_cover_a_models_own_address(monkeypatch):
    monkeypatch.setattr("os.environ", {"http_proxy": "socks5://127.0.0.1:9", "no_proxy": "127.0.0.1"})
    entry = {"endpoint": {"base_url": "http://127.0.0.1:9"}, "models": {"far": {"base_url": f"{FAR}/v1?key=secret"}}}
    gateway = make_gateway(providers={"vllm": entry})
    with pytest.raises(ConfigError, match=r"add far\.invalid to NO_PROXY"):
        gateway.proxies()
    own, of_model, _ = check_proxies([gateway.providers["vllm"]], Server())
    assert own.message == "vllm is reached directly"
    assert of_model.message == f"vllm at {FAR}: HTTP_PROXY: only HTTP proxies can be used"
