#include <inttypes.h>
#include <math.h>

#include "client/render/events.h"
#include "client/render/tables.h"
#include "client/render/time_text.h"
#include "client/render/waits/chain_text.h"
#include "client/render/waits/waits.h"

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
    const struct time_split *split = &why->active;
    double whole = (double)split->running + (double)split->runnable + (double)split->blocked;
    line_begin(0, INDENT);
    line_put(STYLE_BOLD, "%s", threads_phrase(&split->threads, 0).text);
    put_part(": ", "running", split->running, whole);
    put_part(", ", "runnable", split->runnable, whole);
    put_part(", ", "blocked", split->blocked, whole);
    line_end();

    bool first = true;
    VECTOR_FOREACH(each, &split->reasons) {
        if (each->reason == REASON_RUNQUEUE)
            continue;
        if (first)
            line_begin(INDENT, INDENT);
        put_part(first ? "" : ", ", reason_names[each->reason], each->total, whole);
        first = false;
    }
    if (!first)
        line_end();
    size_t idle = why->all.threads.count - split->threads.count;
    if (idle) {
        line_begin(INDENT, INDENT);
        line_put(STYLE_DIM, "not counting %zu idle thread%s", idle, idle == 1 ? "" : "s");
        line_end();
    }
    line_end();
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

static void put_growth(const struct wait *wait) {
    if (wait->grown)
        line_put(STYLE_YELLOW, wait_before_us(wait) ? " (up from %s)" : " (new)",
                 microseconds_text(wait_before_us(wait)).text);
}

static void put_waits(const struct wait *wait) {
    put_count(&wait->estimate);
    line_put(STYLE_PLAIN, ", longest %s %s %s", microseconds_text(wait->longest->longest_us).text,
             wait->ongoing ? "so far, since" : "at",
             time_exact_text(wait->longest->longest_start_ns).text);
}

static void put_parked(const struct wait *wait) {
    line_put(STYLE_PLAIN, " on average, longest %s", parked_phrase(wait->parked.longest_s).text);
    if (wait->slowed && wait->before_us &&
        percent_of(wait->long_us, wait->breakdown.total) >
            percent_of_real(wait->long_before_us, wait->before_us) + 1)
        line_put(STYLE_YELLOW, " (%.0f%% parked 1s+, up from %.0f%%)",
                 percent_of(wait->long_us, wait->breakdown.total),
                 percent_of_real(wait->long_before_us, wait->before_us));
}

static void print_wait(const struct wait *wait, size_t number, struct span covered) {
    line_begin(0, INDENT);
    line_put(STYLE_BOLD, "%zu. %s %s", number, reason_names[wait->reason],
             microseconds_text(wait->breakdown.total).text);
    put_growth(wait);
    bool has_targets = line_put_targets(": ", &wait->targets);
    line_put(STYLE_PLAIN, "%s %s", has_targets ? ";" : ":",
             waiters_phrase(&wait->threads, wait->parked, 0).text);
    (wait_is_of_goroutines(wait) ? put_parked : put_waits)(wait);
    line_end();
    print_place(&wait->stack);
    if (wait->chain->cause_of) {
        line_begin(INDENT, INDENT + 2);
        line_put(STYLE_PLAIN, "└ see %zu, which it holds up", wait->chain->cause_of);
        line_end();
        return;
    }
    print_chain(wait->chain, wait->reason, &wait->threads, wait->ongoing);

    struct span followed = wait->chain->followed;
    if ((wait->chain->step_count || cpu_use_is_known(wait->chain->cpus)) &&
        span_length_ns(followed) < span_length_ns(covered)) {
        line_begin(INDENT, INDENT);
        line_put(STYLE_DIM, "(the cause as it was from %s)", span_text(followed).text);
        line_end();
    }
}

static void print_folded(const struct wait *wait, const struct wait *entry) {
    bool on_chain = wait->chain->cause_of == wait->folded_under;
    line_begin(INDENT, INDENT + 2);
    line_put(STYLE_PLAIN, "%s: %s %s", on_chain ? "on this chain" : "same cause",
             reason_names[wait->reason], microseconds_text(wait->breakdown.total).text);
    put_growth(wait);
    line_put_targets(" ", &wait->targets);
    line_put(STYLE_PLAIN, ", %s",
             waiters_phrase(&wait->threads, wait->parked, threads_pid(&entry->threads)).text);
    const struct named_frame *own = frames_first_own(&wait->stack.excerpt);
    if (own) {
        line_put(STYLE_PLAIN, " in");
        line_put(STYLE_CYAN, " %s", name_without_path(own->text));
    }
    line_end();
}

static void print_entries(const struct why *why, struct span covered) {
    const struct wait *waits = why->waits.items;
    for (size_t i = 0, number = 0; i < why->explained; i++) {
        if (waits[i].folded_under)
            continue;
        print_wait(&waits[i], ++number, covered);
        for (size_t j = i + 1; j < why->explained; j++)
            if (waits[j].folded_under == i + 1)
                print_folded(&waits[j], &waits[i]);
        line_end();
    }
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
                 threads_phrase(&why->idle.threads, threads_pid(&why->all.threads)).text);
        if (!why->compared)
            line_put(STYLE_DIM, ", with no earlier range to compare");
        line_put(STYLE_DIM, " (--reason, --thread or --tid shows it)");
        line_end();
    }
}

static void print_other_goroutines(const struct why *why) {
    const struct other_waits *idle = &why->idle_goroutines, *smaller = &why->smaller_goroutines;
    if (!idle->count && !smaller->count)
        return;
    double length_us = (double)why->goroutines->recorded_ns / NS_PER_US;
    line_begin(0, INDENT);
    line_put(STYLE_DIM, "Other goroutines: about %s idle",
             count_text(round((double)idle->total / length_us)).text);
    if (smaller->count)
        line_put(STYLE_DIM, ", and %s in %zu smaller wait%s",
                 microseconds_text(smaller->total).text, smaller->count,
                 smaller->count == 1 ? "" : "s");
    line_put(STYLE_DIM, " (report --kind goroutines shows them)");
    line_end();
}

/* The number of the entry that is this stall's wait and has its cause, or 0. */
static size_t entry_of_stall(const struct why *why, const struct stall *stall) {
    for (size_t i = 0, number = 0; i < why->explained; i++) {
        const struct wait *wait = &why->waits.items[i];
        number += !wait->folded_under;
        if (wait->key == stall->key && wait->chain->cause_key == stall->chain.cause_key &&
            !wait->folded_under && !wait->chain->cause_of)
            return number;
    }
    return 0;
}

void why_print(const struct why *why, const struct answer *answer) {
    const struct stalls *stalls = &why->stalls;
    if (answer->query.range.at && stalls->list.count) {
        print_deadlocks(&why->deadlocks);
        VECTOR_FOREACH(stall, &stalls->list)
            stall_print(stall, "Stall", 0);
        if (stalls->left_out)
            printf("At least %zu shorter (--limit 0 shows all)\n", stalls->left_out);
        events_print_mentions(&why->events);
        return;
    }
    if (why->all.threads.count)
        print_time(why);
    if (events_print_mentions(&why->events))
        line_end();
    if (!why->all.threads.count)
        return;
    print_deadlocks(&why->deadlocks);
    VECTOR_FOREACH(stall, &stalls->list)
        stall_print(stall, "Worst stall", entry_of_stall(why, stall));
    print_entries(why, answer->covered);
    if (!why->explained && !why->deadlocks.count)
        puts(stalls->list.count ? "No other wait stands out." : "No wait stands out.");
    print_others(why);
    print_other_goroutines(why);
}
