#include <inttypes.h>

#include "client/render/tables.h"
#include "client/render/time_text.h"
#include "client/render/waits/phrases.h"
#include "client/render/waits/waits.h"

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

static struct unit_text percent_text(double percent) {
    struct unit_text out = {"<0.1%"};
    if (percent == 0 || percent >= 0.1)
        snprintf(out.text, sizeof(out.text), "%.*f%%", percent > 0 && percent < 9.95, percent);
    return out;
}

/* The split of time */

static void put_part(const char *before, const char *name, uint64_t us, double whole) {
    line_put(STYLE_PLAIN, "%s%s %s (%s)", before, name, microseconds_text(us).text,
             percent_text(percent_of_real((double)us, whole)).text);
}

static void print_time(const struct why *why) {
    double whole = (double)why->running + (double)why->runnable + (double)why->blocked;
    line_begin(0, INDENT);
    line_put(STYLE_BOLD, "%s", threads_phrase(&why->threads, 0).text);
    put_part(": ", "running", why->running, whole);
    put_part(", ", "runnable", why->runnable, whole);
    put_part(", ", "blocked", why->blocked, whole);
    line_end();

    bool first = true;
    VECTOR_FOREACH(each, &why->reasons) {
        if (each->reason == REASON_RUNQUEUE)
            continue;
        if (first)
            line_begin(INDENT, INDENT);
        put_part(first ? "" : ", ", reason_names[each->reason], each->total, whole);
        first = false;
    }
    if (!first)
        line_end();
    line_end();
}

/* Causes */

static void put_cpu_share(const char **separator, const char *name, double cpus, double count) {
    if (percent_of_real(cpus, count) < CPU_PERCENT_TO_MENTION)
        return;
    line_put(STYLE_PLAIN, "%s%s %.0f%%", *separator, name, percent_of_real(cpus, count));
    *separator = ", ";
}

static void print_cpus(const struct cpu_use *use, int indent) {
    if (!use)
        return;
    const struct cpu_user *end = use->users + use->user_count;
    line_begin(indent, indent + 2);
    if (use->cgroup) {
        line_put(STYLE_PLAIN, "└ over the CPU quota of");
        line_put(STYLE_BOLD, " %s", use->cgroup);
        for (const struct cpu_user *user = use->users; user < end; user++)
            line_put(STYLE_PLAIN, "%s%s (%.2f CPUs)", user == use->users ? ", used by " : ", ",
                     processes_phrase(&user->threads).text, user->cpus);
    } else {
        const char *separator = " ";
        line_put(STYLE_PLAIN, use->count == 1 ? "└ the CPU" : "└ the %u CPUs", use->count);
        line_put(STYLE_PLAIN, " usually went to");
        for (const struct cpu_user *user = use->users; user < end; user++)
            put_cpu_share(&separator, processes_phrase(&user->threads).text, user->cpus,
                          use->count);
        put_cpu_share(&separator, "unrecorded processes", use->outside, use->count);
        put_cpu_share(&separator, "the hypervisor", use->steal, use->count);
        put_cpu_share(&separator, "idle", use->idle, use->count);
    }
    line_end();
}

static void put_share(const struct share *share, bool with_percent) {
    uint64_t records = share->whole.records;
    if (estimate_has_few_samples(&share->whole))
        line_put(STYLE_PLAIN, " (only %" PRIu64 " sample%s)", records, records == 1 ? "" : "s");
    else if (with_percent)
        line_put(STYLE_PLAIN, " (%.0f%%)", 100 * share->fraction);
}

static void print_activity(const struct chain_activity *activity, int indent) {
    line_begin(indent, indent + 2);
    line_put(STYLE_PLAIN, "meanwhile %s",
             estimate_has_few_samples(&activity->share.whole) ? "perhaps" : "usually");
    line_put(STYLE_BOLD, " %s", reason_verbs[activity->reason]);
    put_share(&activity->share, true);
    if (activity->stack.excerpt.count)
        line_put(STYLE_PLAIN, " in");
    line_put_frames(&activity->stack.excerpt);
    line_end();
    print_cpus(activity->cpus, indent);
}

static struct phrase waker_phrase(const struct chain_step *step, uint32_t known_pid) {
    if (step->peers)
        return (struct phrase){"one of them"};
    if (step->threads.count)
        return threads_phrase(&step->threads, known_pid);
    if (step->link == LINK_TIMER)
        return (struct phrase){"a timer"};
    return step->link == LINK_OUTSIDE ? (struct phrase){"a thread outside the recording"}
                                      : (struct phrase){"an interrupt"};
}

static void print_step(const struct chain_step *step, enum reason awaited, uint32_t known_pid,
                       int indent) {
    bool owner = step->link == LINK_OWNER, timer = step->link == LINK_TIMER;
    /* It is only an inference that the thread which ends a wait for a lock had held the lock. */
    bool holder = awaited == REASON_LOCK && !owner && step->threads.count;
    /* Where the waiters go on to wake each other, the first waker's share says nothing. */
    double share = step->handed_on ? 1 : step->share.fraction;
    const char *hedge = share <= 0.5 ? "often " : share < NEARLY_ALL || holder ? "usually " : "";
    if (estimate_has_few_samples(&step->share.whole))
        hedge = "perhaps ";

    line_begin(indent, indent + 4);
    line_put(STYLE_PLAIN, "└ %s%s by", hedge, owner || holder ? "held" : "woken");
    line_put(step->threads.count ? STYLE_BOLD : STYLE_PLAIN, " %s",
             waker_phrase(step, known_pid).text);
    put_share(&step->share, share < NEARLY_ALL);
    if (step->deadlocked)
        line_put(STYLE_RED, ", which is deadlocked");
    if (timer && awaited == REASON_LOCK)
        line_put(STYLE_PLAIN, "; the holder is not known until it lets go");
    if (step->stack.excerpt.count && !timer) {
        line_put(STYLE_PLAIN, holder ? " until" : " from");
        line_put_frames(&step->stack.excerpt);
    }
    line_end();
    if (step->activity)
        print_activity(step->activity, indent + 2);
}

static void print_chain(const struct wait *wait) {
    const struct chain *chain = wait->chain;
    if (chain->cause_of || (!chain->step_count && !chain->cpus && wait->ongoing)) {
        line_begin(INDENT, INDENT + 2);
        if (chain->cause_of)
            line_put(STYLE_PLAIN, "└ see %zu, which it holds up", chain->cause_of);
        else
            line_put(STYLE_PLAIN, "└ nothing has woken it yet");
        line_end();
        return;
    }

    uint32_t known_pid = threads_pid(&wait->threads);
    enum reason awaited = wait->reason;
    for (size_t i = 0; i < chain->step_count; i++) {
        const struct chain_step *step = &chain->steps[i];
        /* After the first step, leave out the obvious: that a timer ends a sleep, and an interrupt
         * a wait for the disk. */
        if (i && !step->threads.count && (awaited == REASON_SLEEP || awaited == REASON_DISK))
            break;
        print_step(step, awaited, known_pid, INDENT + 2 * (int)i);
        known_pid = threads_pid(&step->threads);
        awaited = step->activity ? step->activity->reason : REASON_NONE;
    }
    print_cpus(chain->cpus, INDENT);
}

/* Waits */

static void put_count(const struct estimate *estimate) {
    enum count_basis basis = estimate_count_basis(estimate);
    bool few = basis == BASIS_FEW_SAMPLES;
    const char *hedge = few ? "at least " : basis == BASIS_EXACT ? "" : "about ";
    uint64_t count = few ? estimate->records : estimate->count;
    if (count)
        line_put(STYLE_PLAIN, ", %s%s wait%s", hedge, count_text((double)count).text,
                 count == 1 ? "" : "s");
}

static void print_wait(const struct wait *wait, size_t number, struct span covered) {
    line_begin(0, INDENT);
    line_put(STYLE_BOLD, "%zu. %s %s", number, reason_names[wait->reason],
             microseconds_text(wait->breakdown.total).text);
    if (wait->grown)
        line_put(STYLE_YELLOW, wait_before_us(wait) ? " (up from %s)" : " (new)",
                 microseconds_text(wait_before_us(wait)).text);
    line_put(STYLE_PLAIN, ": %s", threads_phrase(&wait->threads, 0).text);
    put_count(&wait->estimate);
    line_put(STYLE_PLAIN, ", longest %s %s %s", microseconds_text(wait->longest->longest_us).text,
             wait->ongoing ? "so far, since" : "at",
             time_text(wait->longest->longest_start_ns).text);
    line_end();
    if (wait->stack.excerpt.count) {
        line_begin(INDENT, INDENT + 2);
        line_put(STYLE_PLAIN, "in");
        line_put_frames(&wait->stack.excerpt);
        line_end();
    }
    print_chain(wait);

    struct span followed = wait->chain->followed;
    if ((wait->chain->step_count || wait->chain->cpus) &&
        followed.end_ns - followed.start_ns < covered.end_ns - covered.start_ns) {
        line_begin(INDENT, INDENT);
        line_put(STYLE_DIM, "(the cause as it was from %s)", span_text(followed).text);
        line_end();
    }
    line_end();
}

static void print_others(const struct why *why) {
    if (why->smaller.count) {
        line_begin(0, INDENT);
        line_put(STYLE_DIM, "Smaller: %s in %zu more", microseconds_text(why->smaller.total).text,
                 why->smaller.count);
        line_put(STYLE_DIM, " (--limit 0 shows all)");
        line_end();
    }
    if (why->idle.count) {
        line_begin(0, INDENT);
        line_put(STYLE_DIM, "Idle: %s in %s", microseconds_text(why->idle.total).text,
                 threads_phrase(&why->idle.threads, threads_pid(&why->threads)).text);
        if (!why->compared)
            line_put(STYLE_DIM, ", with no earlier range to compare");
        line_put(STYLE_DIM, " (--reason, --thread or --tid shows it)");
        line_end();
    }
}

void why_print(const struct why *why, struct span covered) {
    if (!why->threads.count)
        return;
    print_time(why);
    print_deadlocks(&why->deadlocks);
    for (size_t i = 0; i < why->explained; i++)
        print_wait(&why->waits.items[i], i + 1, covered);
    if (!why->explained && !why->deadlocks.count)
        puts("No wait stands out.");
    print_others(why);
}
