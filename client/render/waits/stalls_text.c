#include "client/render/answer.h"
#include "client/render/grid.h"
#include "client/render/time_text.h"
#include "client/render/waits/chain_text.h"
#include "client/render/waits/waits.h"

static const char *stall_word(const struct stall *stall) {
    return stall->reason ? reason_names[stall->reason] : "running";
}

static struct unit_text stall_length_text(const struct stall *stall) {
    return microseconds_text(span_length_ns(stall->span) / NS_PER_US);
}

/* Only an event loop's sleep is a stall. */
static bool is_own_doing(const struct stall *stall) {
    return !stall->reason || (stall->reason == REASON_SLEEP && !stall->parked.goroutines);
}

static thread_list threads_alike(const struct stall *stall) {
    return (thread_list){.items = stall->threads.items, .count = stall->alike};
}

static thread_list threads_held_up(const struct stall *stall) {
    return (thread_list){.items = stall->threads.items + stall->alike,
                         .count = stall->threads.count - stall->alike};
}

/* The program's innermost function. If it was running, that is often a helper, so its caller
 * follows. */
static void phrase_add_place(struct phrase *phrase, const struct typical_stack *stack,
                             enum reason reason) {
    const struct named_frame *frame = frames_first_own(&stack->excerpt) ?: stack->excerpt.items;
    if (frame)
        phrase_add(phrase, " in %s", name_without_path(frame->text));
    if (frame && !reason && frame + 1 < stack->excerpt.items + stack->excerpt.count)
        phrase_add(phrase, " ← %s%s", frame->gap_after ? "… ← " : "",
                   name_without_path(frame[1].text));
}

/* Another user of the CPUs is named too if it had so much of the first one's time. */
#define NEARLY_AS_MUCH 0.6

static void phrase_add_cpus(struct phrase *phrase, const struct cpu_use *use) {
    if (use->cgroup) {
        phrase_add(phrase, "the quota of %s", use->cgroup);
        return;
    }
    const struct cpu_user *user = cpu_use_main_user(use);
    const char *unseen = use->steal > use->outside ? "the hypervisor" : "unrecorded processes";
    const char *cpus = use->count == 1 ? "CPU" : "CPUs";
    if (!user) {
        phrase_add(phrase, "%s had the %s", unseen, cpus);
        return;
    }
    phrase_add(phrase, "%s", processes_phrase(&user->threads).text);
    if (use->user_count > 1 && user[1].cpus >= NEARLY_AS_MUCH * user->cpus)
        phrase_add(phrase, " and %s had the %s", processes_phrase(&user[1].threads).text, cpus);
    else if (MAX(use->outside, use->steal) >= NEARLY_AS_MUCH * user->cpus)
        phrase_add(phrase, " and %s had the %s", unseen, cpus);
    else
        phrase_add(phrase, " had %.0f%% of the %s",
                   MIN(percent_of_real(user->cpus, use->count), 100), cpus);
}

/* The end of the chain, in a few words. */
static struct phrase cause_phrase(const struct stall *stall) {
    const struct chain *chain = &stall->chain;
    const struct chain_step *step = chain->step_count ? chain->steps : NULL;
    double share = 1; /* of the stall that this step explains */
    for (size_t i = 0; i < chain->step_count && chain->steps[i].activity; i++) {
        step = &chain->steps[i];
        share *= step->share.fraction * step->activity->share.fraction;
    }
    thread_list alike = threads_alike(stall);
    struct phrase phrase = {0};
    if (is_own_doing(stall)) {
        phrase_add(&phrase, "it did not return to its poll");
    } else if (cpu_use_is_known(chain->cpus)) {
        phrase_add_cpus(&phrase, chain->cpus);
    } else if (!step && stall->parked.goroutines && stall->target) {
        phrase_add(&phrase, "%s was slow", stall->target);
    } else if (!step) {
        bool unwoken = stall->ongoing && chain->doubt == DOUBT_NO_WAKER;
        phrase_add(&phrase, unwoken ? "nothing has woken it yet" : "not known");
    } else if (chain->doubt == DOUBT_GOROUTINE) {
        const struct chain_step *last = &chain->steps[chain->step_count - 1];
        phrase_add(&phrase, "a goroutine of %s was parked: ask about that process",
                   processes_phrase(&last->threads).text);
    } else if (!step->activity) {
        const char *verb = stall->reason == REASON_STOPPED ? "continued"
                           : step->link == LINK_OWNER      ? "held"
                           : step->link == LINK_RUNNER     ? "likely held"
                                                           : "woken";
        phrase_add(&phrase, "%s by %s", verb,
                   waker_phrase(step->link, &step->threads, threads_pid(&alike)).text);
    } else {
        if (chain->steps->link == LINK_RUNNER ||
            (step != chain->steps && chain->steps->link == LINK_LIKELY_HOLDER))
            phrase_add(&phrase, "likely, ");
        if (step->link == LINK_LIKELY_HOLDER)
            phrase_add(&phrase, "its likely holder was");
        else
            phrase_add(&phrase, "%s%s %s", share <= 0.5 ? "in part, " : "",
                       threads_phrase(&step->threads, threads_pid(&alike)).text,
                       step->threads.count > 1 ? "were" : "was");
        phrase_add(&phrase, " %s", reason_verbs[step->activity->reason]);
        if (cpu_use_is_known(step->activity->cpus)) {
            phrase_add(&phrase, ": ");
            phrase_add_cpus(&phrase, step->activity->cpus);
        } else {
            if (targets_main(&step->activity->targets))
                phrase_add(&phrase, " (%s)", targets_main(&step->activity->targets));
            phrase_add_place(&phrase, &step->activity->stack, step->activity->reason);
        }
    }
    return phrase;
}

void stalls_print(const struct stalls *stalls) {
    if (!stalls->list.count)
        return;
    AUTO(grid) *grid = GRID_NEW({.title = "START"}, {.title = "LENGTH", .right = true},
                                {.title = "WHO", .min_width = 12, .drop = 1},
                                {.title = "WHAT", .min_width = 12, .drop = 2},
                                {.title = "CAUSE", .min_width = 16});
    VECTOR_FOREACH(stall, &stalls->list) {
        thread_list alike = threads_alike(stall);
        struct phrase who = waiters_phrase(&alike, stall->parked, 0), what = {0};
        if (stall->threads.count > stall->alike)
            phrase_add(&who, " +%zu", stall->threads.count - stall->alike);
        phrase_add(&what, "%s", stall_word(stall));
        if (stall->target)
            phrase_add(&what, " on %s", stall->target);
        if (!reason_is_runnable(stall->reason) && stall->reason != REASON_STOPPED)
            phrase_add_place(&what, &stall->stack, stall->reason);
        grid_add(grid, STYLE_PLAIN, "%s", time_exact_text(stall->span.start_ns).text);
        grid_add(grid, STYLE_BOLD, "%s%s", stall_length_text(stall).text,
                 stall->ongoing ? "+" : "");
        grid_add(grid, STYLE_PLAIN, "%s", who.text);
        grid_add(grid, STYLE_CYAN, "%s", what.text);
        grid_add(grid, STYLE_PLAIN, "%s", cause_phrase(stall).text);
    }
    grid_print(grid);
}

void stall_print(const struct stall *stall, const char *title, size_t same_as) {
    thread_list alike = threads_alike(stall), held_up = threads_held_up(stall);
    line_begin(0, INDENT);
    line_put(STYLE_BOLD, "%s: %s %s", title, stall_word(stall), stall_length_text(stall).text);
    if (stall->target)
        line_put(STYLE_MAGENTA, " on %s", stall->target);
    line_put(STYLE_PLAIN, stall->ongoing ? " so far, since %s" : " at %s",
             time_exact_text(stall->span.start_ns).text);
    line_put(STYLE_PLAIN, ": %s", waiters_phrase(&alike, stall->parked, 0).text);
    if (stall->parked.goroutines)
        line_put(STYLE_PLAIN, ", longest %s", parked_phrase(stall->parked.longest_s).text);
    if (is_own_doing(stall))
        line_put(STYLE_PLAIN, ", without returning to its poll");
    if (same_as)
        line_put(STYLE_PLAIN, "; see %zu", same_as);
    line_end();
    if (!same_as) {
        print_place(&stall->stack);
        print_chain(&stall->chain, stall->reason, &alike, stall->ongoing);
    }
    if (held_up.count) {
        line_begin(INDENT, INDENT + 2);
        line_put(STYLE_PLAIN, "stalled with it: %s",
                 threads_phrase(&held_up, threads_pid(&alike)).text);
        line_end();
    }
    line_end();
}
