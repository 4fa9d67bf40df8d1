"""A broker with a listener for each way of securing a connection, and its certificates."""

import datetime
import ipaddress
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.broker import Broker
from harness.workspace import locked, reserve_port

USER = "ingest"
PASSWORD = "hunter2-of-ingest"
CONNECTION_STRING = (
    "Endpoint=sb://namespace.invalid/;SharedAccessKeyName=listen;SharedAccessKey=hunter2+of/hubs="
)
# It may connect, and is allowed no topic.
OUTSIDER = "outsider"
# Likewise, until a test allows it something.
ONLOOKER = "onlooker"
# It may read every topic, once a test has given it a SCRAM password.
ROTATED = "rotated"


@dataclass(frozen=True)
class Identity:
    """A certificate and its key, in PEM."""

    certificate: str
    key: str

    @classmethod
    def create(
        cls, name: str, issuer: "Identity | None" = None, ip: str = "127.0.0.1", days: int = 1
    ) -> "Identity":
        """Without an issuer, a certificate authority. It is valid for `days` more."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        signer = x509.load_pem_x509_certificate(issuer.certificate.encode()) if issuer else None
        now = datetime.datetime.now(datetime.timezone.utc)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(signer.subject if signer else subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=2))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(x509.BasicConstraints(issuer is None, None), critical=True)
            .add_extension(
                x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(ip))]), False
            )
            .sign(issuer._load_key() if issuer else key, hashes.SHA256())
        )
        return cls(certificate.public_bytes(serialization.Encoding.PEM).decode(), _pem(key))

    def _load_key(self) -> ec.EllipticCurvePrivateKey:
        key = serialization.load_pem_private_key(self.key.encode(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        return key

    def encrypted_key(self, password: str) -> str:
        return _pem(self._load_key(), password)


def _pem(key: ec.EllipticCurvePrivateKey, password: str | None = None) -> str:
    encryption = (
        serialization.BestAvailableEncryption(password.encode())
        if password
        else serialization.NoEncryption()
    )
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, layout, encryption).decode()


LISTENERS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "MISNAMED": "SSL",  # Its certificate is for another address.
    "EXPIRED": "SSL",
    "ASTRAY": "PLAINTEXT",  # It is advertised at a port where nothing listens.
    "SASL": "SASL_SSL",
    "BARESASL": "SASL_PLAINTEXT",
}


@dataclass(frozen=True)
class SecureBroker:
    addresses: dict[str, str]  # by the names in LISTENERS, and PLAINTEXT
    authority: Identity

    @classmethod
    def shared(cls, workspace: Path) -> "SecureBroker":
        """The workspace's one, started if need be. It stops with the workspace."""
        record = workspace / "secure-broker"
        with locked(record):
            if not record.exists():
                record.write_text(json.dumps(asdict(cls._start(workspace))))
        fields = json.loads(record.read_text())
        return cls(fields["addresses"], Identity(**fields["authority"]))

    @classmethod
    def _start(cls, workspace: Path) -> "SecureBroker":
        authority = Identity.create("authority")

        def keystore(name: str, ip: str = "127.0.0.1", days: int = 1) -> str:
            identity = Identity.create(name, authority, ip, days)
            (workspace / f"{name}.pem").write_text(identity.key + identity.certificate)
            return str(workspace / f"{name}.pem")

        users = dict.fromkeys((USER, OUTSIDER, ONLOOKER), PASSWORD)
        users["$ConnectionString"] = CONNECTION_STRING
        plain = " ".join(f'"user_{name}"="{password}"' for name, password in users.items())
        modules = {
            "plain": f"plain.PlainLoginModule required {plain}",
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
        }
        readers = ("ANONYMOUS", USER, f"CN={USER}", ROTATED, "$ConnectionString")
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore("broker"),
            "listener.name.expired.ssl.keystore.location": keystore("expired", days=-1),
            "listener.name.misnamed.ssl.keystore.location": keystore("misnamed", "127.0.0.2"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.certificates": authority.certificate.replace("\n", "\\n"),
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(modules).upper(),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": ";".join(f"User:{name}" for name in readers),
            "num.network.threads": "1",
        } | {
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": (
                f"org.apache.kafka.common.security.{module};"
            )
            for listener in ("sasl", "baresasl")
            for mechanism, module in modules.items()
        }
        scram = [f"--add-scram=SCRAM-SHA-{n}=[name={USER},password={PASSWORD}]" for n in (256, 512)]
        broker = Broker(workspace, properties, listeners=LISTENERS, format_options=scram)
        advertised = broker.addresses | {"ASTRAY": f"127.0.0.1:{reserve_port()}"}
        broker.configure({"advertised.listeners": ",".join(map("://".join, advertised.items()))})
        return cls(broker.start().addresses, authority)
