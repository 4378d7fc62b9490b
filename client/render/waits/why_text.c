#include "client/render/waits/why_text.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/times.h"
#include "client/query/answer.h"
#include "client/render/tables.h"
#include "client/render/waits/phrases.h"

#define INDENT 3
#define CPU_PERCENT_TO_MENTION 3
/* Below this share, a statement is said to hold only usually. */
#define NEARLY_ALL 0.95

static const char *const reason_verbs[REASON_COUNT] = {
    [REASON_NONE] = "running",
    [REASON_LOCK] = "waiting for a lock",
    [REASON_DISK] = "waiting for the disk",
    [REASON_NETWORK] = "waiting on a socket",
    [REASON_PIPE] = "waiting on a pipe",
    [REASON_FAULT] = "waiting for a page fault",
    [REASON_MEMORY] = "waiting for free memory",
    [REASON_STOPPED] = "stopped",
    [REASON_RUNQUEUE] = "waiting for a CPU",
    [REASON_THROTTLED] = "throttled",
    [REASON_OTHER] = "blocked",
    [REASON_CONDITION] = "waiting on a condition",
    [REASON_POLL] = "polling",
    [REASON_SLEEP] = "sleeping",
    [REASON_CHILD] = "waiting for a child",
    [REASON_IDLE] = "idle",
};

static enum reason reason_of(struct json_object *object) {
    enum reason reason = REASON_COUNT - 1;
    while (reason && strcmp(reason_names[reason], member_text(object, "reason")) != 0)
        reason--;
    return reason;
}

static struct unit_text percent_text(double percent) {
    struct unit_text out = {"<0.1%"};
    if (percent == 0 || percent >= 0.1)
        snprintf(out.text, sizeof(out.text), "%.*f%%", percent > 0 && percent < 9.95, percent);
    return out;
}

/* The split of time */

static void put_part(struct json_object *parts, const char *key, const char *before, double whole) {
    line_put(STYLE_PLAIN, "%s%s %s (%s)", before, key, member_duration(parts, key).text,
             percent_text(percent_of(member_real(parts, key), whole)).text);
}

static void print_time(struct json_object *root) {
    struct json_object *time = member(root, "time"), *reasons = member(root, "reasons");
    double whole =
        member_real(time, "running") + member_real(time, "runnable") + member_real(time, "blocked");
    line_begin(0, INDENT);
    line_put(STYLE_BOLD, "%s", threads_phrase(root, 0).text);
    put_part(time, "running", ": ", whole);
    put_part(time, "runnable", ", ", whole);
    put_part(time, "blocked", ", ", whole);
    line_end();

    bool first = true;
    json_object_object_foreach(reasons, name, value) {
        if (!value || !strcmp(name, reason_names[REASON_RUNQUEUE]))
            continue;
        if (first)
            line_begin(INDENT, INDENT);
        put_part(reasons, name, first ? "" : ", ", whole);
        first = false;
    }
    if (!first)
        line_end();
    line_end();
}

/* Causes */

static void put_cpu_share(const char **separator, const char *name, double cpus, double count) {
    if (percent_of(cpus, count) < CPU_PERCENT_TO_MENTION)
        return;
    line_put(STYLE_PLAIN, "%s%s %.0f%%", *separator, name, percent_of(cpus, count));
    *separator = ", ";
}

static void print_cpus(struct json_object *cpus, int indent) {
    if (!cpus)
        return;
    const char *separator = " ";
    line_begin(indent, indent + 2);
    if (member(cpus, "cgroup")) {
        line_put(STYLE_PLAIN, "└ over the CPU quota of");
        line_put(STYLE_BOLD, " %s", member_text(cpus, "cgroup"));
        separator = ", used by ";
        JSON_FOREACH(user, member(cpus, "users")) {
            line_put(STYLE_PLAIN, "%s%s (%.2f CPUs)", separator, processes_phrase(user).text,
                     member_real(user, "cpus"));
            separator = ", ";
        }
    } else {
        double count = member_real(cpus, "count");
        line_put(STYLE_PLAIN, count == 1 ? "└ the CPU" : "└ the %.0f CPUs", count);
        line_put(STYLE_PLAIN, " usually went to");
        JSON_FOREACH(user, member(cpus, "users"))
        put_cpu_share(&separator, processes_phrase(user).text, member_real(user, "cpus"), count);
        put_cpu_share(&separator, "unrecorded processes", member_real(cpus, "outside"), count);
        put_cpu_share(&separator, "the hypervisor", member_real(cpus, "steal"), count);
        put_cpu_share(&separator, "idle", member_real(cpus, "idle"), count);
    }
    line_end();
}

/* Of an object with a share. */
static void put_share(struct json_object *object, bool with_percent) {
    int64_t records = member_int(object, "records");
    if (member_flag(object, "few_samples"))
        line_put(STYLE_PLAIN, " (only %" PRId64 " sample%s)", records, records == 1 ? "" : "s");
    else if (with_percent)
        line_put(STYLE_PLAIN, " (%.0f%%)", 100 * member_real(object, "share"));
}

static void print_activity(struct json_object *activity, int indent) {
    line_begin(indent, indent + 2);
    line_put(STYLE_PLAIN, "meanwhile %s",
             member_flag(activity, "few_samples") ? "perhaps" : "usually");
    line_put(STYLE_BOLD, " %s", reason_verbs[reason_of(activity)]);
    put_share(activity, true);
    if (member_count(activity, "frames"))
        line_put(STYLE_PLAIN, " in");
    line_put_frames(activity);
    line_end();
    print_cpus(member(activity, "cpus"), indent);
}

static struct phrase culprit_phrase(struct json_object *step, int64_t known_pid) {
    const char *link = member_text(step, "link");
    if (member_flag(step, "peers"))
        return (struct phrase){"one of them"};
    if (member_count(step, "threads"))
        return threads_phrase(step, known_pid);
    if (strcmp(link, "timer") == 0)
        return (struct phrase){"a timer"};
    return strcmp(link, "outside") == 0 ? (struct phrase){"a thread outside the recording"}
                                        : (struct phrase){"an interrupt"};
}

static void print_step(struct json_object *step, enum reason awaited, int64_t known_pid,
                       int indent) {
    const char *link = member_text(step, "link");
    bool owner = strcmp(link, "owner") == 0, timer = strcmp(link, "timer") == 0;
    /* That whoever ends a wait for a lock had held it is an inference. */
    bool holder = awaited == REASON_LOCK && !owner && member_count(step, "threads");
    /* Where the waiters go on to wake each other, the first waker's share says nothing. */
    double share = member_flag(step, "handed_on") ? 1 : member_real(step, "share");
    const char *hedge = share <= 0.5 ? "often " : share < NEARLY_ALL || holder ? "usually " : "";
    if (member_flag(step, "few_samples"))
        hedge = "perhaps ";

    line_begin(indent, indent + 4);
    line_put(STYLE_PLAIN, "└ %s%s by", hedge, owner || holder ? "held" : "woken");
    line_put(member_count(step, "threads") ? STYLE_BOLD : STYLE_PLAIN, " %s",
             culprit_phrase(step, known_pid).text);
    put_share(step, share < NEARLY_ALL);
    if (member_flag(step, "deadlocked"))
        line_put(STYLE_RED, ", which is deadlocked");
    if (timer && awaited == REASON_LOCK)
        line_put(STYLE_PLAIN, "; the holder is not known until it lets go");
    if (member_count(step, "frames") && !timer) {
        line_put(STYLE_PLAIN, holder ? " until" : " from");
        line_put_frames(step);
    }
    line_end();
    if (member(step, "activity"))
        print_activity(member(step, "activity"), indent + 2);
}

static void print_remark(const char *text) {
    line_begin(INDENT, INDENT + 2);
    line_put(STYLE_PLAIN, "└ %s", text);
    line_end();
}

static void print_chain(struct json_object *wait) {
    if (member(wait, "cause_of")) {
        AUTO_FREE char *text =
            xasprintf("see %s, which it holds up", member_text(wait, "cause_of"));
        print_remark(text);
        return;
    }
    if (!member_count(wait, "chain") && !member(wait, "cpus") &&
        member_flag(wait, "longest_ongoing"))
        print_remark("nothing has woken it yet");

    int indent = INDENT;
    int64_t known_pid = threads_pid(wait);
    enum reason awaited = reason_of(wait);
    JSON_FOREACH(step, member(wait, "chain")) {
        /* Deeper in a chain, that a timer ends a sleep and an interrupt a read goes unsaid. */
        if (indent > INDENT && !member_count(step, "threads") &&
            (awaited == REASON_SLEEP || awaited == REASON_DISK))
            break;
        print_step(step, awaited, known_pid, indent);
        known_pid = threads_pid(step);
        awaited = reason_of(member(step, "activity"));
        indent += 2;
    }
    print_cpus(member(wait, "cpus"), INDENT);
}

/* Waits */

static void put_count(struct json_object *wait) {
    const char *basis = member_text(wait, "count_basis");
    bool exact = strcmp(basis, count_basis_names[BASIS_EXACT]) == 0;
    bool few = strcmp(basis, count_basis_names[BASIS_FEW_SAMPLES]) == 0;
    const char *hedge = few ? "at least " : exact ? "" : "about ";
    double count = member_real(wait, few ? "records" : "count");
    if (count > 0)
        line_put(STYLE_PLAIN, ", %s%s wait%s", hedge, count_text(count).text,
                 count == 1 ? "" : "s");
}

static void print_wait(struct json_object *root, struct json_object *wait, size_t number) {
    line_begin(0, INDENT);
    line_put(STYLE_BOLD, "%zu. %s %s", number, member_text(wait, "reason"),
             member_duration(wait, "total").text);
    if (member_flag(wait, "grown"))
        line_put(STYLE_YELLOW, member_int(wait, "before") ? " (up from %s)" : " (new)",
                 member_duration(wait, "before").text);
    line_put(STYLE_PLAIN, ": %s", threads_phrase(wait, 0).text);
    put_count(wait);
    line_put(STYLE_PLAIN, ", longest %s %s %s", member_duration(wait, "longest_us").text,
             member_flag(wait, "longest_ongoing") ? "so far, since" : "at",
             time_text(member_int(wait, "longest_start_ns")).text);
    line_end();
    if (member_count(wait, "frames")) {
        line_begin(INDENT, INDENT + 2);
        line_put(STYLE_PLAIN, "in");
        line_put_frames(wait);
        line_end();
    }
    print_chain(wait);

    struct json_object *followed = member(wait, "followed");
    struct span span = {member_int(followed, "start_ns"), member_int(followed, "end_ns")};
    if ((member_count(wait, "chain") || member(wait, "cpus")) &&
        span.end_ns - span.start_ns < member_int(root, "end_ns") - member_int(root, "start_ns")) {
        line_begin(INDENT, INDENT);
        line_put(STYLE_DIM, "(the cause as it was from %s)", span_text(span).text);
        line_end();
    }
    line_end();
}

static void print_rest(struct json_object *root) {
    struct json_object *more = member(root, "more"), *idle = member(root, "idle");
    if (member_int(more, "waits")) {
        line_begin(0, INDENT);
        line_put(STYLE_DIM, "Smaller: %s in %" PRId64 " more", member_duration(more, "total").text,
                 member_int(more, "waits"));
        line_put(STYLE_DIM, " (--limit 0 shows all)");
        line_end();
    }
    if (member_int(idle, "waits")) {
        line_begin(0, INDENT);
        line_put(STYLE_DIM, "Idle: %s in %s", member_duration(idle, "total").text,
                 threads_phrase(idle, threads_pid(root)).text);
        if (!member_flag(root, "compared"))
            line_put(STYLE_DIM, ", with no earlier range to compare");
        line_put(STYLE_DIM, " (--reason, --thread or --tid shows it)");
        line_end();
    }
}

void why_print(struct json_object *root) {
    if (!member_count(root, "threads"))
        return;
    print_time(root);
    print_deadlocks(root);
    size_t number = 0;
    JSON_FOREACH(wait, member(root, "waits"))
    print_wait(root, wait, ++number);
    if (!number && !member_count(root, "deadlocks"))
        puts("No wait stands out.");
    print_rest(root);
}
