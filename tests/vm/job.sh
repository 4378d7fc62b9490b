#!/bin/sh
# Runs a guest's command, sends its output and exit status down the second serial line.
stty -F /dev/ttyS1 raw 115200
mkfifo /run/job-output
cat /run/job-output >/dev/ttyS1 &
copier=$!
# It must not be what the kernel kills when a test uses up the memory.
echo -1000 >/proc/$copier/oom_score_adj
{
    bash /guest/command.sh </dev/null 2>&1
    echo "guest-exit-status=$?"
} >/run/job-output
# What the command left running can hold the pipe open; the host does not wait for that.
wait $copier
sleep infinity
