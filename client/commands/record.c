#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "client/commands/command.h"
#include "client/record/session.h"
#include "client/record/targets.h"

/* For a few processes, and for a unit or the host. */
#define FREQUENCY_HZ 999
#define WIDE_FREQUENCY_HZ 99
#define FREQUENCY_MAX_HZ 10000

static struct record_request request;
static char **operands;
static int64_t duration_ns;
static bool of_host, without_ptrace;

static const char *copy_text(char *to, size_t size, const char *text) {
    if (!*text)
        return "must not be empty";
    return (size_t)snprintf(to, size, "%s", text) < size ? NULL : "too long";
}

static const char *parse_output(const char *text, UNUSED void *target) {
    return copy_text(request.directory, sizeof(request.directory), text);
}

/* A comma separates events, as in perf, but can be part of a function's name. */
static const char *parse_events(const char *text, UNUSED void *target) {
    AUTO_FREE char *copy = xstrdup(text);
    const char *problem = strpbrk(text, ";\n") ? "a name has no semicolon or line break" : NULL;
    for (char *rest = copy; rest && !problem;) {
        if (request.event_count == RECORD_EVENTS_MAX)
            return "too many events";
        bool takes_rest = text_starts(text_of(rest), "uprobe:") && strpbrk(rest, "<[(");
        problem = copy_text(request.events[request.event_count++], RECORD_NAME_SIZE,
                            takes_rest ? MOVE(rest) : strsep(&rest, ","));
    }
    return problem;
}

static const char *parse_frequency(const char *text, UNUSED void *target) {
    uint64_t hz = FREQUENCY_MAX_HZ;
    if (strcmp(text, "max") != 0 && (number_parse(text, &hz) || !hz || hz > FREQUENCY_MAX_HZ))
        return "not a number from 1 to 10000, or max";
    request.frequency_hz = hz;
    return NULL;
}

static const struct option_spec options[] = {
    {"output", 'o', "DIR", parse_output, NULL, "a new or empty folder, for --dir"},
    {"event", 'e', "EVENT", parse_events, NULL, "what to record (default: cpu, offcpu and faults)"},
    {"list", 0, NULL, option_flag, &request.lists, "list the events, or those that match a glob"},
    {"pid", 'p', "PID,...", record_parse_pids, &request, "these processes, and those they start"},
    {"unit", 'u', "UNIT", record_parse_unit, &request, "a systemd unit"},
    {"cgroup", 0, "PATH", record_parse_cgroup, &request, "a cgroup, such as a container's"},
    {"all", 'a', NULL, option_flag, &of_host, "the whole host"},
    {"cpu", 'C', "CPU,...", record_parse_cpus, &request, "only what runs on these, such as 0,2-3"},
    {"frequency", 'F', "HZ", parse_frequency, NULL,
     "CPU samples a second (default: 999; 99 for a unit or the host)"},
    {"duration", 'd', "DURATION", option_duration, &duration_ns,
     "stop after so long (default: 10s to probe running processes)"},
    {"no-ptrace", 0, NULL, option_flag, &without_ptrace,
     "do not hold the command for its unwind tables and probes"},
    {0},
};

static int check_recording(void) {
    int targets = (request.pid_count > 0) + (*request.cgroup != '\0') + of_host;
    if (!*request.directory)
        return log_refusal(ERROR_USAGE, "record needs a folder to write: -o DIR");
    if (targets > 1)
        return log_refusal(ERROR_USAGE, "choose one of -p, -u, --cgroup and -a");
    if (!targets && !*operands && !record_has_cpus(&request))
        return log_refusal(ERROR_USAGE, "record needs a command after --, or one of -p, -u and -a");
    request.of_command = !targets && *operands;
    if (!request.frequency_hz)
        request.frequency_hz =
            request.of_command || request.pid_count ? FREQUENCY_HZ : WIDE_FREQUENCY_HZ;
    return 0;
}

static int check_listing(void) {
    if (*operands && operands[1])
        return log_refusal(ERROR_USAGE, "--list takes one glob: put it in quotes");
    const char *problem = copy_text(request.pattern, sizeof(request.pattern), *operands ?: "*");
    return problem ? log_refusal(ERROR_USAGE, "the glob of --list: %s", problem) : 0;
}

static int record_run(UNUSED const struct query *query) {
    int error = request.lists ? check_listing() : check_recording();
    if (error < 0)
        return error;
    if (geteuid() != 0)
        return log_refusal(ERROR_UNAVAILABLE, "record needs root: run it with sudo");
    if (request.lists)
        return session_list(&request);
    return session_run(&(struct session_options){&request, *operands ? operands : NULL, duration_ns,
                                                 request.of_command && !without_ptrace});
}

const struct command record_command = {
    .name = "record",
    .operand = "[-- COMMAND...]",
    .operands_target = &operands,
    .summary = "Record a command or running processes now: time, leaks, tracepoints or probes",
    .details = "It needs root, and no daemon. Every view reads the result with --dir. An EVENT is\n"
               "cpu, offcpu, faults, alloc, brk, mmap, a tracepoint such as sched:sched_switch,\n"
               "kprobe:FUNCTION or uprobe:FILE:FUNCTION.\n\n"
               "  lookback record -o profile -- make\n"
               "  lookback record -e alloc -p 1234 -o leaks\n"
               "  lookback record -e uprobe:libc:getaddrinfo -u nginx -d 1m -o lookups\n"
               "  lookback record --list 'syscalls:*open*'\n",
    .options = options,
    .run = record_run,
};
