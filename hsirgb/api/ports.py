"""Taking a port, or saying why it cannot be had."""

import socket

from hsirgb.errors import InputError


def listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror.split(" (")[0] if error.strerror else error
        raise InputError(f"cannot listen on {host} port {port}: {cause}") from None
