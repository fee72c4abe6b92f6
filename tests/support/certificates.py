"""Self-signed certificates, each its own authority."""

import subprocess


def certificate(folder, name):
    """The paths of a new certificate and its key. It is valid for 127.0.0.1, and not for localhost."""
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subject = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command = [*request.split(), *subject.split(), "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(command, check=True, capture_output=True)
    return paths
