"""TLS, client certificates and SCRAM, as each client does them."""

import asyncio
import os
import re
import socket
import ssl
import struct
import subprocess
import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import kafka
import pytest
from aiokafka import AIOKafkaProducer
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)

from conftest import running
from orders import TOPIC

Settings = dict[str, str | int]

PASSWORD = "open-sesame"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
TLS_VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
EC_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
SASL_SSL = ["--kafka-protocol", "SASL_SSL", "--user", f"ada:{PASSWORD}"]


class Secured:
    """A running broker, and librdkafka's settings for reaching it."""

    def __init__(self, data: Path, addresses: dict[str, str]) -> None:
        self.address, self.http_address = addresses["kafka"], addresses["http"]
        self.tls = data / "tls"
        self.ca = str(self.tls / "ca.pem")

    def by_tls(self, identity: Path | None = None) -> Settings:
        settings = {"bootstrap.servers": self.address, "security.protocol": "SSL", "ssl.ca.location": self.ca}
        files = ["ssl.certificate.location", "ssl.key.location"]
        return settings | (dict.fromkeys(files, str(identity)) if identity else {})

    def by_sasl(self, mechanism: str, user: str = "ada", password: str = PASSWORD) -> Settings:
        login = {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password}
        return self.by_tls() | login | {"security.protocol": "SASL_SSL"}

    def http(self, path: str, login: str = "", data: bytes | None = None) -> str:
        headers = {"Authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {}
        request = urllib.request.Request(f"http://{self.http_address}{path}", data, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read().decode()


@contextmanager
def secured(directory: Path, *flags: str) -> Iterator[Secured]:
    with running(directory / "data", *flags) as addresses:
        yield Secured(directory / "data", addresses)


def deliver(producer: Producer, value: bytes = b"a") -> int | None:
    """Sends one record, and returns the code of its error."""
    errors = []
    producer.produce(TOPIC, value, partition=0, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    return errors[0] and errors[0].code()


def await_error(settings: Settings, text: str) -> None:
    errors = []
    client = Producer(settings | {"error_cb": errors.append})
    while not any(re.search(text, error.str()) for error in errors):
        client.poll(0.05)


def openssl(directory: Path, command: str, *more: str) -> None:
    subprocess.run(["openssl", *command.split(), *more], cwd=directory, check=True, capture_output=True)


def certify(directory: Path, name: str, subject: str, *more: str) -> Path:
    """Has the CA in `directory`, which is made if need be, sign an RSA key. The file holds key and certificate."""
    request = "req -x509 -newkey rsa:2048 -noenc"
    if not (directory / "ca.crt").exists():
        openssl(directory, f"{request} -keyout ca.key -out ca.crt -subj /CN=Mills")
    signed = f"{request} -keyout {name}.key -out {name}.crt -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false"
    openssl(directory, signed, "-subj", subject, *more)
    return bundle(directory, name)


def bundle(directory: Path, name: str) -> Path:
    both = directory / f"{name}.pem"
    both.write_text("".join((directory / f"{name}.{part}").read_text() for part in ["key", "crt"]))
    return both


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_every_client_logs_in_over_tls(tmp_path: Path, mechanism: str) -> None:
    with secured(tmp_path, *SASL_SSL) as broker:
        assert deliver(Producer(broker.by_sasl(mechanism)), b"librdkafka") is None

        context = ssl.create_default_context(cafile=broker.ca)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        login = {"bootstrap_servers": broker.address, "security_protocol": "SASL_SSL", "ssl_context": context}
        login |= {"sasl_mechanism": mechanism, "sasl_plain_username": "ada", "sasl_plain_password": PASSWORD}

        async def send() -> None:
            async with AIOKafkaProducer(**login) as producer:
                await producer.send_and_wait(TOPIC, b"aiokafka", partition=0)

        asyncio.run(send())
        consumer = kafka.KafkaConsumer(TOPIC, auto_offset_reset="earliest", **login)
        assert [next(consumer).value for _ in range(2)] == [b"librdkafka", b"aiokafka"]
        consumer.close()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_wrong_password_is_refused_and_not_shown(
    tmp_path: Path, mechanism: str, capfd: pytest.CaptureFixture[str]
) -> None:
    with secured(tmp_path, *SASL_SSL) as broker:
        for user, password in ("ada", "closed-sesame"), ("eve", PASSWORD):
            await_error(broker.by_sasl(mechanism, user, password), "Authentication failed")
        metrics = broker.http("/metrics")
    log = capfd.readouterr().err
    assert "authentication failed: Invalid username or password" in log
    assert "sesame" not in log + metrics


def test_help_does_not_show_the_variable_of_users() -> None:
    variables = {"PENSTOCK_USER": f"ada:{PASSWORD}"}
    shown = subprocess.check_output([os.environ["PENSTOCK_BIN"], "--help"], env=variables, text=True)
    assert "PENSTOCK_USER" in shown
    assert PASSWORD not in shown


def test_fetches_of_every_size_arrive_whole_over_tls(tmp_path: Path) -> None:
    values = [os.urandom(size) for size in [1, 20_000, 200_000, *[900_000] * 12, 1]]
    with secured(tmp_path, "--kafka-protocol", "SSL") as broker:
        producer = Producer(broker.by_tls())
        assert [deliver(producer, value) for value in values] == [None] * len(values)
        for fetch_bytes in 1, 20_000_000:
            consumer = Consumer(broker.by_tls() | {"group.id": "reader", "max.partition.fetch.bytes": fetch_bytes})
            consumer.assign([TopicPartition(TOPIC, 0, 0)])
            assert [message.value() for message in consumer.consume(len(values))] == values
            consumer.close()


@pytest.mark.parametrize("version", TLS_VERSIONS)
def test_the_local_ca_certifies_the_name_that_a_client_asks_for(tmp_path: Path, version: ssl.TLSVersion) -> None:
    with secured(tmp_path, "--kafka-protocol", "SSL", "--tls-name", "kafka") as broker:
        context = ssl.create_default_context(cadata=broker.http("/ca.pem"))
        context.maximum_version = version
        host, port = broker.address.split(":")
        with context.wrap_socket(socket.create_connection((host, port)), server_hostname="shop.invalid") as stream:
            names = {name for _, name in stream.getpeercert()["subjectAltName"]}
        assert names >= {"shop.invalid", "kafka", "localhost", "127.0.0.1"}


def is_served(broker: Secured, identity: Path | None, version: ssl.TLSVersion) -> bool:
    """Whether a client with this certificate gets an answer to ApiVersions."""
    context = ssl.create_default_context(cafile=broker.ca)
    context.maximum_version, context.check_hostname = version, False
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if identity:
        context.load_cert_chain(identity)
    host, port = broker.address.split(":")
    with suppress(OSError), socket.create_connection((host, port)) as plain, context.wrap_socket(plain) as stream:
        stream.sendall(struct.pack(">ihhih", 10, 18, 0, 1, -1))
        return bool(stream.recv(1))
    return False


@pytest.mark.parametrize("version", TLS_VERSIONS)
def test_a_client_needs_a_certificate_from_the_local_ca(tmp_path: Path, version: ssl.TLSVersion) -> None:
    with secured(tmp_path, "--kafka-protocol", "SSL", "--tls-client", "ada") as broker:
        identities = [broker.tls / "clients/ada.pem", certify(tmp_path, "impostor", "/CN=ada"), None]
        assert [is_served(broker, identity, version) for identity in identities] == [True, False, False]


def test_certificates_without_extensions_and_self_signed_ones_are_checked(tmp_path: Path) -> None:
    """Before 3.2, `openssl x509 -req` writes X.509 version 1."""

    def issue(name: str, issuer: str, days: int = 1) -> Path:
        openssl(tmp_path, f"req -new {EC_KEY} -keyout {name}.key -out {name}.csr -subj /CN={name}")
        openssl(tmp_path, f"x509 -req -in {name}.csr -CA {issuer}.crt -CAkey {issuer}.key -days {days} -out {name}.crt")
        return bundle(tmp_path, name)

    for name in "ca", "namesake":
        openssl(tmp_path, f"req -x509 {EC_KEY} -keyout {name}.key -out {name}.crt -subj /CN=Mills")
    accepted = [issue("ada", "ca"), bundle(tmp_path, "ca")]
    refused = [issue("forged", "namesake"), bundle(tmp_path, "namesake"), issue("delegated", "ada")]
    expiring = issue("expiring", "ca", days=0)
    flags = [f"--tls-cert={issue('server', 'ca')}", f"--tls-client-ca={tmp_path / 'ca.crt'}"]
    with secured(tmp_path, "--kafka-protocol=SSL", *flags) as broker:
        broker.ca = str(tmp_path / "ca.crt")
        for version in TLS_VERSIONS:
            assert [file for file in accepted + refused if is_served(broker, file, version)] == accepted
        while is_served(broker, expiring, TLS_VERSIONS[0]):
            pass


def test_given_certificates_are_served_and_a_subject_is_a_principal(tmp_path: Path) -> None:
    certify(tmp_path, "server", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1")
    root, ada = certify(tmp_path, "root", "/CN=root"), certify(tmp_path, "ada", "/C=GB/O=Mills, Inc./CN=ada")
    files = {"cert": "server.crt", "key": "server.key", "client-ca": "ca.crt"}
    flags = [f"--tls-{flag}={tmp_path / file}" for flag, file in files.items()]
    flags += ["--kafka-protocol=SSL", "--tls-client-auth=requested", "--acls", "--super-user=User:CN=root"]
    with secured(tmp_path, *flags) as broker:
        broker.ca = str(tmp_path / "ca.crt")
        admin = AdminClient(broker.by_tls(root))
        rule = AclBinding("topic", TOPIC, "literal", r"User:CN=ada,O=Mills\, Inc.,C=GB", "*", "write", "allow")
        admin.create_acls([rule])[rule].result()

        assert deliver(Producer(broker.by_tls(ada))) is None
        assert deliver(Producer(broker.by_tls())) == KafkaError.TOPIC_AUTHORIZATION_FAILED
        assert not broker.tls.exists()


def test_a_stored_credential_works_until_it_is_deleted(tmp_path: Path) -> None:
    user, password = "bob,the=builder", "hunter2"
    with secured(tmp_path, *SASL_SSL) as broker:
        admin = AdminClient(broker.by_sasl("PLAIN"))
        info = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 8192)
        new = [UserScramCredentialUpsertion(name, info, password.encode()) for name in [user, "ada"]]
        results = admin.alter_user_scram_credentials(new)
        results[user].result()
        with pytest.raises(KafkaException) as raised:
            results["ada"].result()
        assert raised.value.args[0].code() == KafkaError.POLICY_VIOLATION
    assert not any(password.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())

    with secured(tmp_path, *SASL_SSL) as broker:
        assert deliver(Producer(broker.by_sasl("SCRAM-SHA-512", user, password))) is None
        assert "unix_ms" in broker.http("/api/v1/clock", f"{user}:{password}")
        for other in "PLAIN", "SCRAM-SHA-256":
            await_error(broker.by_sasl(other, user, password), "Authentication failed")

        admin = AdminClient(broker.by_sasl("PLAIN"))
        deletion = UserScramCredentialDeletion(user, ScramMechanism.SCRAM_SHA_512)
        admin.alter_user_scram_credentials([deletion])[user].result()
        await_error(broker.by_sasl("SCRAM-SHA-512", user, password), "Authentication failed")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            broker.http("/api/v1/clock", f"{user}:{password}")


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_librdkafka_renews_its_session_on_the_same_connection(
    tmp_path: Path, mechanism: str, capfd: pytest.CaptureFixture[str]
) -> None:
    with secured(tmp_path, *SASL_SSL, "--set", "connections.max.reauth.ms=300") as broker:
        # The client renews by its own clock. The broker's stands still, so a slow machine cannot make it late.
        broker.http("/api/v1/clock/pause", f"ada:{PASSWORD}", data=b"")
        producer = Producer(broker.by_sasl(mechanism))
        handshakes = 0
        while handshakes < 6:
            assert deliver(producer) is None
            handshakes = int(re.findall(r'requests_total{.*api="SaslHandshake".*} (\d+)', broker.http("/metrics"))[0])
    assert "closing the connection" not in capfd.readouterr().err
