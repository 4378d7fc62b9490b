"""A tool's programs on the scheduler's hooks, to be attached and detached within milliseconds.

A host's speed drifts by more than these programs cost, in less time than a tool takes to start. So
they are taken from the running tool, and outlive it with their maps.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import struct
from pathlib import Path
from typing import Iterator

from accounts import descriptors

LIBBPF = ctypes.CDLL("libbpf.so.1")
LIBC = ctypes.CDLL(None, use_errno=True)

# linux/bpf.h and linux/perf_event.h
PROGRAM_IS_KPROBE = 2
SYSCALL_PERF_EVENT_OPEN = 298
PERF_EVENT_IOC_SET_BPF = 0x40042408
PERF_EVENT_ATTR = struct.Struct("II48xQQ")  # type, size, config1, config2


def checked(result: int) -> int:
    assert result >= 0, os.strerror(-result)
    return result


def attach_resume_probe(program: int) -> int:
    symbols = Path("/proc/kallsyms").read_text()
    function = re.search(r" (finish_task_switch(\.isra\.\d+)?)$", symbols, re.MULTILINE)
    assert function
    name = ctypes.create_string_buffer(function[1].encode())
    source = int(Path("/sys/bus/event_source/devices/kprobe/type").read_text())
    attributes = PERF_EVENT_ATTR.pack(source, PERF_EVENT_ATTR.size, ctypes.addressof(name), 0)
    event: int = LIBC.syscall(SYSCALL_PERF_EVENT_OPEN, attributes, -1, 0, -1, 0)
    assert event >= 0, os.strerror(ctypes.get_errno())
    fcntl.ioctl(event, PERF_EVENT_IOC_SET_BPF, program)
    return event


class Hooks:
    """Those that a process has attached: its tracepoints, and a kprobe on finish_task_switch()."""

    def __init__(self, pid: int) -> None:
        linked = "".join(descriptors(pid, "link").values())
        traced = re.findall(r"link_type:\s*raw_tracepoint\n(?:.*\n)*?prog_id:\s*(\d+)", linked)
        probes = [
            number
            for number, text in descriptors(pid, "prog").items()
            if re.search(rf"prog_type:\s*{PROGRAM_IS_KPROBE}\n", text)
        ]
        self.traced = [checked(LIBBPF.bpf_prog_get_fd_by_id(int(number))) for number in traced]
        self.probes = [checked(LIBBPF.bpf_prog_get_fd_by_id(number)) for number in probes]
        assert self.traced

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        with contextlib.ExitStack() as links:
            for program in self.probes:
                links.callback(os.close, attach_resume_probe(program))
            for program in self.traced:
                links.callback(os.close, checked(LIBBPF.bpf_raw_tracepoint_open(None, program)))
            yield
