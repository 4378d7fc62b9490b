#include "client/render/answer.h"
#include "client/render/waits/phrases.h"
#include "client/render/waits/waits.h"

#define TIDS_NAMED 12

static void put_durations(const struct thread_group *group) {
    const struct thread_wait *longest = &group->waits.items[0];
    struct unit_text from = microseconds_text(longest[group->waits.count - 1].duration_us);
    struct unit_text to = microseconds_text(longest->duration_us);
    bool equal = strcmp(from.text, to.text) == 0;
    line_put(STYLE_PLAIN, " for %s%s%s%s", equal ? "" : from.text, equal ? "" : " to ", to.text,
             longest->at_least ? " or more" : "");
}

static void print_heading(const struct thread_group *group) {
    line_begin(0, 2);
    line_put(STYLE_BOLD, "%s:", threads_phrase(&group->threads, 0).text);
    if (group->running) {
        line_put(STYLE_GREEN, " running%s", group->stack.count ? ", last seen in" : "");
    } else {
        line_put(STYLE_PLAIN, " %s (%c)", reason_names[group->longest->reason], group->state);
        put_durations(group);
    }
    if (group->owner.tid)
        line_put(STYLE_YELLOW, ", held by %s",
                 thread_phrase(&group->owner, threads_pid(&group->threads)).text);
    else if (group->owner_tid)
        line_put(STYLE_YELLOW, ", held by thread %u (exited, or not recorded)", group->owner_tid);
    if (group->deadlocked)
        line_put(STYLE_RED, ", deadlocked");
    line_put_targets(", ", &group->targets);
    line_end();
}

static void print_stack(const frame_list *stack) {
    VECTOR_FOREACH(frame, stack) {
        AUTO_FREE char *name = text_fit(frame->text, TERMINAL_UNLIMITED);
        style_printf(frame->kind == FRAME_KERNEL ? STYLE_DIM : STYLE_PLAIN, "    %s", name);
        line_end();
    }
    line_end();
}

static void print_group(const struct thread_group *group) {
    print_heading(group);
    size_t count = group->threads.count;
    if (count > 1) {
        line_begin(2, 7);
        for (size_t i = 0; i < MIN(count, TIDS_NAMED); i++)
            line_put(STYLE_DIM, "%s %u", i ? "" : "tids", group->threads.items[i].tid);
        if (count > TIDS_NAMED)
            line_put(STYLE_DIM, " and %zu more", count - TIDS_NAMED);
        line_end();
    }
    print_stack(&group->stack);
}

static void print_goroutines(const struct goroutine_group *group) {
    struct named_thread process = group->process;
    thread_list threads = {.items = &process, .count = 1};
    line_begin(0, 2);
    line_put(STYLE_BOLD, "%s:", waiters_phrase(&threads, group->parked, 0).text);
    line_put(STYLE_PLAIN, " %s for %s", reason_names[group->reason],
             parked_phrase(group->shortest_s).text);
    if (group->parked.longest_s > group->shortest_s)
        line_put(STYLE_PLAIN, " to %s", parked_phrase(group->parked.longest_s).text);
    line_put_targets(", ", &group->targets);
    const struct named_frame *holder =
        group->chain.step_count ? frames_first_own(&group->chain.steps->activity->stack.excerpt)
                                : NULL;
    if (holder)
        line_put(STYLE_YELLOW, ", likely held by the one in %s", name_without_path(holder->text));
    line_end();
    print_stack(&group->stack);
}

void thread_dump_print(const struct thread_dump *dump) {
    print_deadlocks(&dump->deadlocks);
    VECTOR_FOREACH(group, &dump->goroutines)
        if (group->has_work)
            print_goroutines(group);
    VECTOR_FOREACH(group, &dump->groups)
        print_group(group);
    VECTOR_FOREACH(group, &dump->goroutines)
        if (!group->has_work)
            print_goroutines(group);
}
