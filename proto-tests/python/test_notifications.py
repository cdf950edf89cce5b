"""Autoscale's notifications over TLS, to receivers on loopback that use OpenSSL."""

import json
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from conftest import running
from test_security import certify

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads SSL_CERT_FILE")


@contextmanager
def receiver(certificate: Path, protocol: str, heard: list[bytes]) -> Iterator[int]:
    """Speaks just enough `https`, or SMTP with `tls` or `starttls`. `heard` gets the lines that came encrypted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    answers = {b"EHLO": b"250-test\r\n250 AUTH PLAIN", b"AUTH": b"235 ok", b"DATA": b"354 ok", b"QUIT": b"221 ok"}
    answers |= dict.fromkeys([b"MAIL", b"RCPT", b".\r\n"], b"250 ok")
    if protocol == "https":
        answers = {b"\r\n": b"HTTP/1.1 204 No Content\r\n"}

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            if protocol == "starttls":
                for answer in b"220 test", b"250-test\r\n250 STARTTLS":
                    self.wfile.write(answer + b"\r\n")
                    self.rfile.readline()
                self.wfile.write(b"220 go on\r\n")
            with suppress(OSError), context.wrap_socket(self.request, server_side=True) as secure:
                if protocol == "tls":
                    secure.sendall(b"220 test\r\n")
                for line in secure.makefile("rb"):
                    heard.append(line)
                    if answer := answers.get(line[:4]):
                        secure.sendall(answer + b"\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@pytest.mark.parametrize(("protocol", "login"), [("https", b"dTpw"), ("tls", b"AHUAcA"), ("starttls", b"AHUAcA")])
@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
def test_only_a_receiver_with_its_own_certificate_is_told(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, protocol: str, login: bytes, address: str
) -> None:
    certificate = certify(tmp_path, "receiver", "/CN=receiver", "-addext", f"subjectAltName=IP:{address}")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    heard: list[bytes] = []
    with receiver(certificate, protocol, heard) as port:
        flags = ["--tier=standard", "--notify", f"--autoscale={tmp_path}/setting.json"]
        if protocol == "https":
            notification = {"webhooks": [{"serviceUri": f"https://u:p@127.0.0.1:{port}/"}]}
        else:
            notification = {"email": {"customEmails": ["on-call@example.com"]}}
            flags += [f"--smtp=127.0.0.1:{port}", f"--smtp-security={protocol}", "--smtp-user=u", "--smtp-password=p"]
        profile = {"name": "two", "capacity": {"minimum": 2, "maximum": 2, "default": 2}}
        (tmp_path / "setting.json").write_text(json.dumps({"profiles": [profile], "notifications": [notification]}))
        with running(tmp_path / "data", *flags) as broker:
            history, opener = f"http://{broker['http']}/api/v1/autoscale/history", build_opener(ProxyHandler({}))
            while not (delivery := json.load(opener.open(history))[0]["notifications"][0])["attempts"]:
                time.sleep(0.01)

    if address == "127.0.0.1":
        assert delivery["status"] == "sent"
        assert any(login in line for line in heard)
    else:
        assert "certificate" in delivery["detail"]
        assert heard == []
