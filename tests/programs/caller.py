"""caller.py WAY TARGET...: calls each of those HTTP servers in turn, from one place, for ever.

WAY is `blocking`; `timeout`, with which Python polls before it reads; `select`; or `asyncio`. With
`-keep` after it, the connections are kept.
"""

import asyncio
import select
import socket
import sys
import time

REQUEST = b"GET / HTTP/1.1\r\nHost: backend\r\n\r\n"
TIMEOUT_S = 2


def connect(target: str) -> socket.socket:
    host, _, port = target.removeprefix("tcp:").rpartition(":")
    return socket.create_connection((host.strip("[]"), int(port)))


def call(way: str, connection: socket.socket, loop: asyncio.AbstractEventLoop) -> None:
    connection.settimeout({"timeout": TIMEOUT_S, "asyncio": 0}.get(way))
    connection.sendall(REQUEST)
    if way == "select":
        select.select([connection, sys.stdin], [], [])
    try:
        if way == "asyncio":
            loop.run_until_complete(loop.sock_recv(connection, 4096))
        else:
            connection.recv(4096)
    except TimeoutError:
        pass


def main(way: str, *targets: str) -> None:
    way, _, keeps = way.partition("-")
    kept = {target: connect(target) for target in targets if keeps}
    loop = asyncio.new_event_loop()
    print("ready", flush=True)
    while True:
        for target in targets:
            connection = kept.get(target) or connect(target)
            call(way, connection, loop)
            if not keeps:
                connection.close()
        time.sleep(0.005)


main(*sys.argv[1:])
