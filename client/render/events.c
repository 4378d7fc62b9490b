#include "client/render/events.h"

#include <inttypes.h>
#include <signal.h>

#include "client/render/answer.h"
#include "client/render/grid.h"
#include "client/render/time_text.h"
#include "client/render/waits/phrases.h"

static const char *const type_names[PROCESS_EVENT_END] = {
    [PROCESS_STARTED] = "start",  [PROCESS_EXITED] = "exit", [PROCESS_KILLED] = "signal",
    [PROCESS_OOM_KILLED] = "oom", [PROCESS_BURST] = "burst",
};

static struct unit_text signal_text(uint32_t number) {
    struct unit_text out;
    const char *name = number < NSIG ? sigabbrev_np((int)number) : NULL;
    if (name)
        snprintf(out.text, sizeof(out.text), "SIG%s", name);
    else
        snprintf(out.text, sizeof(out.text), "signal %u", number);
    return out;
}

static struct phrase process_phrase(const struct event_process *process) {
    struct named_thread named = process->named;
    return processes_phrase(&(thread_list){.items = &named, .count = 1});
}

static struct phrase parent_phrase(const struct event_process *process) {
    struct phrase phrase = {0};
    if (process->ppid)
        phrase_add(&phrase, "%s[%u]", process->parent ?: "", process->ppid);
    return phrase;
}

/* A kill is often a brief process of its own, so its parent says more. */
static void add_signal(struct phrase *phrase, const struct process_event *event) {
    const struct event_process *sender = event->sender;
    phrase_add(phrase, "%s", signal_text(event->signal).text);
    if (!sender)
        return;
    if (!sender->named.pid || sender->named.pid == event->process.named.pid) {
        phrase_add(phrase, " from %s", sender->named.pid ? "itself" : "the kernel");
        return;
    }
    phrase_add(phrase, " from %s (%s", process_phrase(sender).text, sender->user ?: "?");
    phrase_add(phrase, "%s%s)", sender->ppid ? ", child of " : "", parent_phrase(sender).text);
}

static struct phrase what_phrase(const struct process_event *event) {
    struct phrase phrase = {0};
    struct unit_text duration = microseconds_text(event->duration_ns / NS_PER_US);
    switch (event->type) {
    case PROCESS_BURST:
        phrase_add(&phrase, "ran %" PRIu64 " brief processes in %s", event->processes,
                   duration.text);
        return phrase;
    case PROCESS_OOM_KILLED:
        phrase_add(&phrase, "was killed for lack of memory (OOM)");
        break;
    case PROCESS_KILLED:
        phrase_add(&phrase, "was killed by ");
        add_signal(&phrase, event);
        break;
    case PROCESS_EXITED:
        phrase_add(&phrase, "exited with status %u%s", event->status, event->signal ? " on " : "");
        if (event->signal)
            add_signal(&phrase, event);
        break;
    default:
        return (struct phrase){"started"};
    }
    phrase_add(&phrase, ", after %s", duration.text);
    return phrase;
}

static enum style event_style(const struct process_event *event) {
    return event->type == PROCESS_KILLED || event->type == PROCESS_OOM_KILLED ? STYLE_RED
           : event->status                                                    ? STYLE_YELLOW
                                                                              : STYLE_PLAIN;
}

void events_print(const struct events *events) {
    if (!events->list.count)
        return;
    AUTO(grid) *grid =
        GRID_NEW({.title = "TIME"}, {.title = "PROCESS", .min_width = 20},
                 {.title = "PARENT", .min_width = 12, .drop = 1},
                 {.title = "IN", .min_width = 10, .drop = 2}, {.title = "WHAT", .min_width = 44});
    VECTOR_FOREACH(event, &events->list) {
        const struct event_process *process = &event->process;
        grid_add(grid, STYLE_PLAIN, "%s", time_exact_text(event->time_ns).text);
        grid_add(grid, STYLE_BOLD, "%s", process_phrase(process).text);
        grid_add(grid, STYLE_DIM, "%s", parent_phrase(process).text);
        grid_add(grid, STYLE_DIM, "%s",
                 process->pod ?: process->container_name ?: process->named.unit ?: "-");
        grid_add(grid, event_style(event), "%s", what_phrase(event).text);
    }
    grid_print(grid);
}

bool events_print_mentions(const struct events *events) {
    VECTOR_FOREACH(event, &events->list) {
        line_begin(0, 3);
        line_put(STYLE_PLAIN, "At %s", time_exact_text(event->time_ns).text);
        line_put(STYLE_BOLD, " %s", process_phrase(&event->process).text);
        line_put(event_style(event), " %s", what_phrase(event).text);
        line_end();
    }
    if (events->left_out) {
        style_printf(STYLE_DIM, "and %zu more (\"lookback events\" lists them)", events->left_out);
        line_end();
    }
    return events->list.count;
}

static void add_process(struct json_object *object, const struct event_process *process) {
    json_add_uint(object, "pid", process->named.pid);
    json_add_uint(object, "ppid", process->ppid);
    json_add_string(object, "comm", process->named.comm);
    json_add_string(object, "program", process->named.program);
    json_add_string(object, "parent", process->parent);
    json_add_string(object, "user", process->user);
}

static void add_event(struct json_object *object, const struct process_event *event) {
    const struct event_process *process = &event->process;
    json_add_time(object, "time", event->time_ns);
    json_add_string(object, "type", type_names[event->type]);
    add_process(object, process);
    json_add_string(object, "script", process->named.script);
    json_add_string(object, "unit", process->named.unit);
    json_add_string(object, "container", process->container);
    json_add_string(object, "container_name", process->container_name);
    json_add_string(object, "pod", process->pod);
    json_add_uint_if(object, "duration_us", event->type != PROCESS_STARTED,
                     event->duration_ns / NS_PER_US);
    json_add_uint_if(object, "status", event->type == PROCESS_EXITED, event->status);
    json_add_uint_if(object, "processes", event->type == PROCESS_BURST, event->processes);
    json_add_uint_if(object, "signal", event->signal, event->signal);
    json_add_string(object, "signal_name", event->signal ? signal_text(event->signal).text : NULL);
    if (event->sender)
        add_process(json_add_object(object, "sender"), event->sender);
    else
        json_add(object, "sender", NULL);
}

void json_add_events(struct json_object *root, const struct events *events) {
    struct json_object *array = json_add_array(root, "events");
    VECTOR_FOREACH(event, &events->list)
        add_event(json_add_object(array, NULL), event);
    json_add_uint(root, "more_events", events->left_out);
}
