#include "client/render/waits/chain_text.h"

#include <inttypes.h>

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

void print_chain(const struct wait *wait) {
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
