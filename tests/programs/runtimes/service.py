"""Python with known answers: service.py MODE [SECONDS]. Each mode prints one line of JSON."""

import ctypes
import json
import os
import queue
import random
import socket
import sys
import threading
import time
from typing import Any, Callable, Iterator


def spin(seconds: float) -> float:
    start = time.thread_time()
    while time.thread_time() - start < seconds:
        for _ in range(3000):  # the hot line
            pass
    return time.thread_time() - start


class Cart:
    def __init__(self, seconds: float) -> None:
        self.spent = spin(seconds)


def compare(seconds: float) -> float:
    return spin(seconds)


def through_c(seconds: float) -> float:
    return sum(map(compare, [seconds]))


def générer(seconds: float) -> Iterator[float]:
    yield spin(seconds)


def shares(seconds: float) -> dict[str, float]:
    spent = {"Cart.__init__": 0.0, "through_c": 0.0, "générer": 0.0}
    while sum(spent.values()) < seconds:
        # Turns of one length could stay in step with the sampling timer.
        turn = random.uniform(0.005, 0.015)
        spent["Cart.__init__"] += Cart(0.6 * turn).spent
        spent["through_c"] += through_c(0.3 * turn)
        spent["générer"] += sum(générer(0.1 * turn))
    return spent


def in_thread(seconds: float) -> None:
    spin(seconds)


def in_child(seconds: float) -> None:
    spin(seconds)


def workers(seconds: float) -> int:
    child = os.fork()
    if not child:
        in_child(seconds)
        os._exit(0)
    threads = [threading.Thread(target=in_thread, args=[seconds]) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    os.waitpid(child, 0)
    return child


def remade(seconds: float) -> list[int]:
    """Functions whose code, name and file all take the addresses of the ones before."""
    addresses = []
    for number in range(10, 20):
        scope: dict[str, Any] = {"spin": spin}
        source = f"def made_{number}(seconds): spin(seconds)"
        exec(compile(source, f"file_{number}.py", "exec"), scope)
        template = scope.pop(f"made_{number}")
        made = type(template)(template.__code__.replace(), scope)
        addresses.append(id(made.__code__))
        made(seconds / 10)
        del made, template
    return addresses


def recurse(depth: int, seconds: float) -> float:
    return recurse(depth - 1, seconds) if depth else spin(seconds)


def deep(seconds: float) -> float:
    return recurse(900, seconds)


def spin_with_caller(address: int | None, seconds: float) -> None:
    """Spin while this frame names another as its caller. The offsets are those of CPython 3.11."""
    frame = ctypes.c_uint64.from_address(id(sys._getframe()) + 24).value
    previous = ctypes.c_uint64.from_address(frame + 48)
    true, previous.value = previous.value, address or frame
    spin(seconds)
    previous.value = true


def cycle(seconds: float) -> None:
    spin_with_caller(None, seconds)
    spin(seconds)


def wild(seconds: float) -> None:
    spin_with_caller(0xDEAD0000, seconds)
    spin(seconds)


def take_lock(lock: threading.Lock) -> None:
    with lock:
        pass


def receive(peer: socket.socket) -> None:
    peer.recv(1)


def await_work(work: queue.Queue[None]) -> None:
    work.get()


def await_thread(thread: threading.Thread) -> None:
    thread.join()


def sleep_in_layers(depth: int) -> None:
    """Each layer has code of its own, on pages of its own."""
    function: Callable[[float], None] = time.sleep
    padding = []
    for number in range(depth):
        scope = {"inner": function}
        exec(f"def layer_{number}(seconds): inner(seconds)", scope)
        function = scope[f"layer_{number}"]
        padding.append([bytes(size) for size in range(16, 400, 16) for _ in range(20)])
    function(3600)


def let_go(lock: threading.Lock, peer: socket.socket) -> None:
    lock.release()
    peer.send(b"x")


def waits(_: float) -> None:
    """Prints its threads once they wait. At a line on stdin, lets two of them go and exits."""
    lock, (ours, theirs) = threading.Lock(), socket.socketpair()
    lock.acquire()
    threads = {}

    def start(function: Callable[[Any], None], argument: object) -> None:
        thread = threading.Thread(target=function, args=[argument], daemon=True)
        threads[function.__name__] = thread
        thread.start()

    start(take_lock, lock)
    start(receive, theirs)
    start(await_work, queue.Queue())
    start(await_thread, threads["await_work"])
    start(sleep_in_layers, 80)
    print(json.dumps({name: thread.native_id for name, thread in threads.items()}), flush=True)
    sys.stdin.readline()
    let_go(lock, ours)
    threads["take_lock"].join()
    threads["receive"].join()


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](float(sys.argv[2]))))
