"""TLS for connections to brokers. The certificate and the host name are always verified."""

import ssl
from pathlib import Path

from herdstream.records.errors import InputError

# A setting's name, for errors, and the file that it names.
FileSetting = tuple[str, Path | str | None]


def client_context(authority: FileSetting, certificate: FileSetting, key: FileSetting) -> ssl.SSLContext:
    """With no authority the system's are trusted. With no key, it is in the certificate's file."""
    (ca_name, ca_path), (certificate_name, certificate_path), (key_name, key_path) = (
        authority,
        certificate,
        key,
    )
    try:
        context = ssl.create_default_context(cafile=ca_path)
    except OSError as error:
        raise InputError(f"{ca_name}: {Path(ca_path or '').name} cannot be used: {error}") from None
    if key_path and not certificate_path:
        raise InputError(f"{key_name}: it needs {certificate_name}")
    if certificate_path:
        try:
            # Without a password, OpenSSL would ask for an encrypted key's at the terminal.
            context.load_cert_chain(certificate_path, key_path, password="")
        except OSError as error:
            raise InputError(
                f"{certificate_name} and {key_name} are no PEM certificate with its unencrypted key: {error}"
            ) from None
    return context
