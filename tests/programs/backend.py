"""backend.py ADDRESS MILLISECONDS [DELAY]: an HTTP server that takes about so long over an answer.

ADDRESS is a loopback address or the path of a Unix socket, and a negative time is for ever. It
reads a connection DELAY milliseconds after accepting it.
It prints its target as lookback names it.
"""

import os
import random
import socket
import sys
import threading
import time

ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def consult_database(seconds: float) -> None:
    time.sleep(seconds * random.uniform(0.5, 1.5) if seconds >= 0 else 86400)


def serve(connection: socket.socket, seconds: float) -> None:
    with connection:
        while request := connection.recv(4096):
            consult_database(seconds)
            connection.sendall(ANSWER)
            if b"HTTP/1.0" in request:
                return


def accept(listener: socket.socket, seconds: float, delay_s: float) -> None:
    while True:
        try:
            connection = listener.accept()[0]
            if delay_s:
                time.sleep(delay_s)
            serve(connection, seconds)
        except ConnectionError:
            pass


def main(address: str, milliseconds: str, delay: str = "0") -> None:
    if os.path.isabs(address):
        listener = socket.create_server(address, family=socket.AF_UNIX)
        os.chmod(address, 0o666)
        target = f"unix:{address}"
    else:
        is_ipv6 = ":" in address
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((address, 0), family=family)
        target = f"tcp:{f'[{address}]' if is_ipv6 else address}:{listener.getsockname()[1]}"
    times_s = int(milliseconds) / 1000, int(delay) / 1000
    for _ in range(16):
        threading.Thread(target=accept, args=[listener, *times_s]).start()
    print(target, flush=True)


main(*sys.argv[1:])
