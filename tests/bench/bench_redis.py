"""What a user feels: redis-benchmark's throughput with and without lookbackd."""

import argparse
import contextlib
import re
import socket
import time

from measure import Series, finish, percent, table
from recorder import Recorder
from servers import QUIET, Redis

ROUND_S = 0.25
PAUSE_S = 0.1  # for the kernel to free the programs, and the daemon to finish its start


def commands_done(connection):
    connection.sendall(b"INFO stats\r\n")
    reply = b""
    while not reply.endswith(b"\r\n\r\n"):
        reply += connection.recv(65536)
    return int(re.search(rb"total_commands_processed:(\d+)", reply)[1]), time.perf_counter()


def throughput(connection):
    time.sleep(PAUSE_S)
    before, began = commands_done(connection)
    time.sleep(ROUND_S)
    after, ended = commands_done(connection)
    return (after - before) / (ended - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=150)
    rounds = parser.parse_args().rounds

    with contextlib.ExitStack() as stack:
        recorder = stack.enter_context(contextlib.closing(Recorder()))
        redis = stack.enter_context(contextlib.closing(Redis(recorder.cgroup)))
        address = ["-h", "127.0.0.1", "-p", str(redis.port)]
        load = ["redis-benchmark", *address, "-t", "set", "-r", "100000", "-n", "2000000000"]
        stack.callback(recorder.cgroup.start(load, **QUIET).kill)
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", redis.port)))

        bare, recorded = [throughput(connection)], Series([])
        for _ in range(rounds):
            recorder.start()
            recorded.values.append(throughput(connection))
            recorder.stop()
            bare.append(throughput(connection))
        assert recorder.folded("--comm", Redis.comm)

    # Each round is set against those just before and after it.
    around = Series([(before + after) / 2 for before, after in zip(bare, bare[1:])])
    lost = (around - recorded) / around
    rows = [
        ["without lookbackd", around.text("{:,.0f}".format)],
        ["with it", recorded.text("{:,.0f}".format)],
        ["lost, ± the median's error", f"{percent(lost.median)} ± {percent(lost.error)}"],
    ]
    table(f"redis-benchmark, in {rounds} rounds", ["", "commands a second"], rows)
    finish()


if __name__ == "__main__":
    main()
