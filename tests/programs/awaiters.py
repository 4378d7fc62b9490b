"""awaiters.py FOLDER: a thread for each way to wait on something, named for that way.

It prints, as JSON, the reason and the target that each wait has while it lasts, and those once it
has ended. A line on its input ends the waits, and it prints another when that is done.
"""

import ctypes
import fcntl
import json
import os
import select
import socket
import sys
import threading
import time
from typing import Callable

PR_SET_NAME = 15
CROWD = 100

Expected = tuple[str, str | None]

folder = sys.argv[1]
during: dict[str, Expected] = {}
after: dict[str, Expected] = {}
endings: list[Callable[[], object]] = []
threads: list[threading.Thread] = []
kept: list[object] = []


def add(
    name: str,
    wait: Callable[[], object],
    end: Callable[[], object],
    expected: Expected,
    at_end: Expected | None = None,
) -> None:
    def run() -> None:
        ctypes.CDLL(None).prctl(PR_SET_NAME, name.encode())
        wait()

    during[name], after[name] = expected, at_end or expected
    endings.append(end)
    threads.append(threading.Thread(target=run, daemon=True))
    threads[-1].start()


def connection(host: str = "127.0.0.1") -> tuple[socket.socket, socket.socket, str]:
    """The client's end, the server's, and the client's target."""
    is_ipv6 = ":" in host
    with socket.create_server(
        (host, 0), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
    ) as listener:
        port = listener.getsockname()[1]
        client = socket.create_connection((host, port))
        kept.extend([client, server := listener.accept()[0]])
    return client, server, f"tcp:{f'[{host}]' if is_ipv6 else host}:{port}"


def poll(*files: socket.socket | int) -> None:
    poller = select.poll()
    for file in files:
        poller.register(file, select.POLLIN)
    poller.poll()


def epoll(*files: socket.socket | int) -> None:
    poller = select.epoll()
    for file in files:
        poller.register(file, select.EPOLLIN)
    poller.poll()


def selecting(*files: socket.socket | int) -> None:
    select.select(files, [], [])


POLLS: dict[str, Callable[..., None]] = {"poll": poll, "select": selecting, "epoll": epoll}


def add_receiver(name: str, host: str) -> None:
    client, server, target = connection(host)
    add(name, lambda: client.recv(1), lambda: server.send(b"x"), ("network", target))


def add_servers() -> None:
    client, server, target = connection()
    accepted = f"tcp-in:{target.rpartition(':')[2]}"
    add("accepted", lambda: server.recv(1), lambda: client.send(b"x"), ("network", accepted))
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    expected = ("poll", f"tcp-in:{address[1]}")
    add("accept", listener.accept, lambda: socket.create_connection(address), expected)


def add_datagrams() -> None:
    server, connected, loose = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(3))
    # A server names its port.
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    server.bind(address)
    connected.connect(address)
    loose.sendto(b"x", address)
    sender = server.recvfrom(1)[1]
    peer = ("network", f"udp:127.0.0.1:{address[1]}")
    add(
        "udp", lambda: connected.recv(1), lambda: server.sendto(b"x", connected.getsockname()), peer
    )
    add(
        "udp-loose",
        lambda: loose.recv(1),
        lambda: server.sendto(b"x", sender),
        ("network", None),
        peer,
    )
    own = ("network", f"udp-in:{address[1]}")
    add("udp-in", lambda: server.recv(1), lambda: connected.send(b"x"), own)


def add_unix(name: str, address: str) -> None:
    listener = socket.create_server(address, family=socket.AF_UNIX, backlog=0)
    client, queued, blocked = (socket.socket(socket.AF_UNIX) for _ in range(3))
    client.connect(address)
    server = listener.accept()[0]
    queued.connect(address)
    kept.append(queued)
    expected = ("network", "unix:" + address.replace("\0", "@"))
    add(name, lambda: client.recv(1), lambda: server.send(b"x"), expected)
    add(f"{name}-in", lambda: server.recv(1), lambda: client.send(b"x"), expected)
    add(f"{name}-conn", lambda: blocked.connect(address), listener.accept, expected)


def add_files() -> None:
    reader, writer = os.pipe()
    pipe = ("pipe", f"pipe:{os.fstat(reader).st_ino}")
    add("pipe", lambda: os.read(reader, 1), lambda: os.write(writer, b"x"), pipe)
    one, other = socket.socketpair()
    pair = min(os.fstat(end.fileno()).st_ino for end in (one, other))
    add("socketpair", lambda: one.recv(1), lambda: other.send(b"x"), ("network", f"unix:{pair}"))
    held, wanted = (open(f"{folder}/a lock", "w") for _ in range(2))
    fcntl.flock(held, fcntl.LOCK_EX)
    expected = ("lock", f"file:{folder}/a lock")
    add("flock", lambda: fcntl.flock(wanted, fcntl.LOCK_EX), held.close, expected)
    os.chdir(folder)
    os.mkfifo("fifo")
    expected = ("pipe", f"file:{folder}/fifo")
    add("open", lambda: open("fifo"), lambda: open("fifo", "w"), expected)


def add_request(name: str, wait: Callable[..., None], crowd: int) -> None:
    """Beside it are connections that have had their answers."""
    others = []
    for _ in range(crowd):
        client, server, _ = connection()
        client.send(b"?"), server.recv(1), server.send(b"!"), client.recv(1)
        others.append(client)
    client, server, target = connection()
    client.send(b"?"), server.recv(1), server.send(b"!"), client.recv(1), client.send(b"?")
    add(name, lambda: wait(*others, client), lambda: server.send(b"!"), ("network", target))


def add_subscriber(name: str, wait: Callable[..., None]) -> None:
    client, server, target = connection()
    client.send(b"?"), server.recv(1), server.send(b"!"), client.recv(1)
    add(name, lambda: wait(client), lambda: server.send(b"!"), ("poll", target))


def add_logger() -> None:
    client, server, target = connection()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for _ in range(10):
        client.send(b"a line"), server.recv(99)
    add("logger", lambda: epoll(client), server.close, ("poll", target))


def main() -> None:
    add_receiver("tcp", "127.0.0.1")
    add_receiver("tcp6", "::1")
    add_servers()
    add_datagrams()
    add_unix("unix", f"{folder}/socket")
    add_unix("abstract", f"\0awaiters-{os.getpid()}")
    add_files()
    for name, wait in POLLS.items():
        add_request(f"{name}-asks", wait, CROWD if name == "epoll" else 3)
        add_subscriber(f"{name}-hears", wait)
    add_logger()
    print(json.dumps({"during": during, "after": after}), flush=True)
    sys.stdin.readline()
    for end in endings:
        kept.append(end())
        time.sleep(0.02)
    for thread in threads:
        thread.join()
    print("done", flush=True)
    sys.stdin.readline()


main()
