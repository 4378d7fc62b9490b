#include "client/render/waits/chain_text.h"

#include <inttypes.h>

#define CPU_PERCENT_TO_MENTION 3
/* Below this share, a statement is said to hold only usually. */
#define NEARLY_ALL 0.95

const char *const reason_verbs[REASON_COUNT] = {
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
    [REASON_GC] = "waiting for a garbage collection",
    [REASON_SAFEPOINT] = "held at a safepoint",
};

static const char *const doubt_sentences[DOUBT_COUNT] = {
    [DOUBT_NO_WAKER] = "who ended it was not recorded",
    [DOUBT_SHORT_WAITS] = "the waits are too short to see what it did meanwhile",
    [DOUBT_NO_TIMES] = "the data has only sums, which do not show what happened meanwhile",
    [DOUBT_FEW_RECORDS] = "too little was recorded to say what happened meanwhile",
    [DOUBT_LONG_CHAIN] = "the chain goes on: ask about that thread",
    [DOUBT_NO_HOLDER] = "the holder is not known: Go records none, and no one goroutine stood out",
    [DOUBT_GOROUTINE] = "that goroutine was parked meanwhile: ask about its process",
};

static void put_cpu_share(const char **separator, const char *name, double cpus, double count) {
    if (percent_of_real(cpus, count) < CPU_PERCENT_TO_MENTION)
        return;
    line_put(STYLE_PLAIN, "%s%s %.0f%%", *separator, name, MIN(percent_of_real(cpus, count), 100));
    *separator = ", ";
}

static void print_cpus(const struct cpu_use *use, int indent) {
    if (!cpu_use_is_known(use))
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
        line_put(STYLE_PLAIN, " went to");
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
    line_put(STYLE_PLAIN, "meanwhile%s",
             estimate_has_few_samples(&activity->share.whole) ? " perhaps" : "");
    line_put(STYLE_BOLD, " %s", reason_verbs[activity->reason]);
    put_share(&activity->share, true);
    bool has_targets = line_put_targets(", ", &activity->targets);
    if (activity->stack.excerpt.count)
        line_put(STYLE_PLAIN, has_targets ? ", in" : " in");
    line_put_frames(&activity->stack.excerpt);
    line_end();
    print_cpus(activity->cpus, indent);
}

struct phrase waker_phrase(enum link link, const thread_list *threads, uint32_t known_pid) {
    if (threads->count)
        return threads_phrase(threads, known_pid);
    if (link == LINK_TIMER)
        return (struct phrase){"a timer"};
    return link == LINK_OUTSIDE ? (struct phrase){"a thread outside the recording"}
                                : (struct phrase){"an interrupt"};
}

/* With its unit, unless that is the waiters' too. */
static void put_waker(enum link link, const thread_list *threads, const thread_list *waiters) {
    line_put(threads->count ? STYLE_BOLD : STYLE_PLAIN, " %s",
             waker_phrase(link, threads, threads_pid(waiters)).text);
    const char *unit = threads->count ? threads->items->unit : NULL;
    if (unit && strcmp(unit, waiters->items->unit ?: "") != 0)
        line_put(STYLE_PLAIN, " in %s", unit);
}

static void print_other_wakers(const struct chain_step *step, const thread_list *waiters,
                               int indent) {
    for (const struct other_waker *other = step->others; other < step->others + step->other_count;
         other++) {
        line_begin(indent, indent + 4);
        line_put(STYLE_PLAIN, "└ also by");
        put_waker(other->link, &other->threads, waiters);
        line_put(STYLE_PLAIN, " (%.0f%%)", 100 * other->share);
        const struct named_frame *own = frames_first_own(&other->stack.excerpt);
        if (own && other->threads.count) {
            line_put(STYLE_PLAIN, " from");
            line_put(STYLE_CYAN, " %s", name_without_path(own->text));
        }
        line_end();
    }
}

static void print_likely_holder(const struct chain_step *step, int indent) {
    line_begin(indent, indent + 4);
    line_put(STYLE_PLAIN, "└ likely held by the goroutine that is past the lock in");
    line_put_frames(&step->stack.excerpt);
    line_put(STYLE_DIM, " (inferred)");
    line_end();
    print_activity(step->activity, indent + 2);
}

static void print_step(const struct chain_step *step, enum reason awaited,
                       const thread_list *waiters, int indent) {
    bool inferred = step->link == LINK_RUNNER;
    bool owner = inferred || step->link == LINK_OWNER, timer = step->link == LINK_TIMER;
    /* Where a lock's queue could not be followed, its waiters may only have passed it on. */
    bool holder =
        awaited == REASON_LOCK && !owner && step->threads.count && (step->activity || !step->peers);
    bool few = estimate_has_few_samples(&step->share.whole);
    double share = step->share.fraction;
    const char *hedge = few                  ? "perhaps "
                        : share <= 0.5       ? "often "
                        : share < NEARLY_ALL ? "usually "
                        : inferred           ? "likely "
                                             : "";

    line_begin(indent, indent + 4);
    line_put(STYLE_PLAIN, "└ %s%s by", hedge,
             owner || holder             ? "held"
             : awaited == REASON_STOPPED ? "continued"
                                         : "woken");
    if (step->peers)
        line_put(STYLE_BOLD, " one of them");
    else
        put_waker(step->link, &step->threads, waiters);
    put_share(&step->share, share < NEARLY_ALL);
    if (inferred)
        line_put(STYLE_DIM, " (inferred)");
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

void print_place(const struct typical_stack *stack) {
    if (!stack->excerpt.count)
        return;
    line_begin(INDENT, INDENT + 2);
    line_put(STYLE_PLAIN, "in");
    line_put_frames(&stack->excerpt);
    line_end();
}

void print_chain(const struct chain *chain, enum reason reason, const thread_list *waiters,
                 bool ongoing) {
    const thread_list *waiting[CHAIN_STEPS_MAX + 1] = {waiters};
    size_t shown = 0;
    for (; shown < chain->step_count; shown++) {
        const struct chain_step *step = &chain->steps[shown];
        /* After the first step, leave out the obvious: that a timer ends a sleep, and an interrupt
         * a wait for the disk. */
        if (shown && !step->threads.count && (reason == REASON_SLEEP || reason == REASON_DISK))
            break;
        if (step->link == LINK_LIKELY_HOLDER)
            print_likely_holder(step, INDENT + 2 * (int)shown);
        else
            print_step(step, reason, waiting[shown], INDENT + 2 * (int)shown);
        waiting[shown + 1] = &step->threads;
        reason = step->activity ? step->activity->reason : REASON_NONE;
    }
    print_cpus(chain->cpus, INDENT);
    if (chain->doubt) {
        int indent = INDENT + 2 * (int)shown;
        line_begin(indent, indent + 2);
        line_put(STYLE_DIM, "%s%s", shown || cpu_use_is_known(chain->cpus) ? "" : "└ ",
                 chain->doubt == DOUBT_NO_WAKER && ongoing ? "nothing has woken it yet"
                                                           : doubt_sentences[chain->doubt]);
        line_end();
    }
    while (shown--)
        if (!estimate_has_few_samples(&chain->steps[shown].share.whole))
            print_other_wakers(&chain->steps[shown], waiting[shown], INDENT + 2 * (int)shown);
}
