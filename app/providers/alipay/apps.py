"""The Alipay applications of one merchant, and what each of them signs its calls with."""

from hashlib import md5
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.x509 import Certificate

from app.providers import keys
from app.providers.alipay.settings import AlipaySettings
from app.providers.setting_types import items

_RSA_SIGNATURES = "1.2.840.113549.1.1."  # Alipay's file of roots also has one for SM2


class App(NamedTuple):
    key: RSAPrivateKey
    identity: dict[str, str]  # the parameters that name it in a call


def calling_apps(settings: AlipaySettings) -> list[App]:
    """A single key or certificate serves every application."""
    if not settings.alipay_private_key:
        return []
    private = [keys.load_private_key(each) for each in keys.split(settings.alipay_private_key)]
    serials = _certificate_serials(settings) or [{}]
    return [
        App(private[n % len(private)], {"app_id": app_id} | serials[n % len(serials)])
        for n, app_id in enumerate(items(settings.alipay_app_id))
    ]


def _certificate_serials(settings: AlipaySettings) -> list[dict[str, str]]:
    if not settings.alipay_app_cert or not settings.alipay_root_cert:
        return []
    roots = "_".join(
        _serial(root)
        for root in keys.load_certificates(settings.alipay_root_cert)
        if root.signature_algorithm_oid.dotted_string.startswith(_RSA_SIGNATURES)
    )
    return [
        {"app_cert_sn": _serial(keys.load_certificates(each)[0]), "alipay_root_cert_sn": roots}
        for each in keys.split(settings.alipay_app_cert)
    ]


def _serial(certificate: Certificate) -> str:
    """Return Alipay's name for a certificate, which is not the certificate's own serial number."""
    text = f"{certificate.issuer.rfc4514_string()}{certificate.serial_number}"
    return md5(text.encode(), usedforsecurity=False).hexdigest()
