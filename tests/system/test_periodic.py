"""Jobs that run in step with the second, as timers and cron make them."""

import pytest
from paths import PROGRAMS
from recorder import Recorder
from weights import own_answer, sampling_error, weight

SAMPLE_US = 1e6 / 99
JOBS = 10
# For as many degrees of freedom, samples that fall at random exceed it once in 3 million runs.
CHI_SQUARED_MAX = 50


@pytest.mark.slow
def test_a_job_in_step_with_the_second_is_counted_right_at_every_phase():
    """Three runs a second. A timer of 99 Hz would meet each job always or never, and the spacing
    spreads the jobs over its period."""
    spacing_us = round(3.1 * SAMPLE_US)
    command = [PROGRAMS / "cadence", *map(str, [JOBS, 333_333, 2000, spacing_us, 60])]
    with Recorder() as recorder:
        truth_us = {job: ns / 1000 for job, ns in own_answer(recorder.cgroup.run(command)).items()}
        stacks = recorder.folded("--comm", "cadence", "--by", "thread")
    assert len(truth_us) == JOBS
    pairs = [(weight(stacks, rf"\b{job}\b"), true_us) for job, true_us in truth_us.items()]
    chi_squared = sum((seen - true) ** 2 / (true * SAMPLE_US) for seen, true in pairs)
    assert chi_squared < CHI_SQUARED_MAX, pairs
    true_us = sum(truth_us.values())
    assert weight(stacks) == pytest.approx(true_us, abs=sampling_error(true_us, SAMPLE_US))
