"""Which hooks the daemon takes on the guest's kernel."""

import os

import pytest

pytestmark = pytest.mark.in_guests

FIRST_WITH_SCHED_EXIT_TP = (6, 16)


def test_the_end_of_a_wait_is_seen_by_the_tracepoint_where_there_is_one(recorder):
    version = tuple(map(int, os.uname().release.split(".")[:2]))
    expected = "tracepoint" if version >= FIRST_WITH_SCHED_EXIT_TP else "kprobe"
    assert recorder.poll()["resume_hook"] == expected
