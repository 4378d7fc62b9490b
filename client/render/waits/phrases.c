#include "client/render/waits/phrases.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/table.h"
#include "client/cli/times.h"

#define PIDS_NAMED 3
/* Lines that go to a file or a pager are still for reading. */
#define WIDTH_MAX 120
#define FRAME_WIDTH_MAX 60
/* These frames go on to another line if they must; further ones are left out. */
#define FRAMES_ALWAYS 3

struct unit_text member_duration(struct json_object *object, const char *key) {
    return duration_text(MIN(member_int(object, key), INT64_MAX / NS_PER_US / 2) * NS_PER_US);
}

/* Threads */

__attribute__((format(printf, 2, 3))) static void phrase_add(struct phrase *phrase,
                                                             const char *format, ...) {
    size_t used = strlen(phrase->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, arguments);
    va_end(arguments);
}

static void add_process(struct phrase *phrase, const char *before, struct json_object *thread) {
    phrase_add(phrase, "%s%s", before, member_text(thread, "comm"));
    if (member_int(thread, "pid"))
        phrase_add(phrase, "[%" PRId64 "]", member_int(thread, "pid"));
    if (json_object_object_get(thread, "script"))
        phrase_add(phrase, " (%s)", basename(member_text(thread, "script")));
}

struct phrase thread_phrase(struct json_object *thread, int64_t known_pid) {
    struct phrase phrase = {0};
    int64_t pid = member_int(thread, "pid"), tid = member_int(thread, "tid");
    if (tid != pid)
        phrase_add(&phrase, "%s/%" PRId64, member_text(thread, "name"), tid);
    if (tid == pid || pid != known_pid)
        add_process(&phrase, tid == pid ? "" : " of ", thread);
    return phrase;
}

struct census {
    struct json_object *first;
    size_t threads, processes;
    int64_t pids[PIDS_NAMED];
    bool one_comm;
    int name_length; /* that all have in common */
    bool one_name;
};

static struct census census_take(struct json_object *object) {
    struct census census = {.one_comm = true, .one_name = true, .name_length = INT_MAX};
    AUTO_TABLE pids = {0};
    JSON_FOREACH(thread, member(object, "threads")) {
        census.first = census.first ?: thread;
        census.threads++;
        int64_t pid = member_int(thread, "pid");
        if (!table_insert(&pids, pid)->number++ && census.processes++ < PIDS_NAMED)
            census.pids[census.processes - 1] = pid;
        census.one_comm &= !strcmp(member_text(thread, "comm"), member_text(census.first, "comm"));

        const char *name = member_text(thread, "name"), *model = member_text(census.first, "name");
        int length = 0;
        while (length < census.name_length && name[length] && name[length] == model[length])
            length++;
        while (length && (name[length] & 0xc0) == 0x80)
            length--;
        census.name_length = length;
        census.one_name &= !strcmp(name, model);
    }
    return census;
}

int64_t threads_pid(struct json_object *object) {
    struct census census = census_take(object);
    return census.processes == 1 ? census.pids[0] : 0;
}

struct phrase processes_phrase(struct json_object *object) {
    struct census census = census_take(object);
    struct phrase phrase = {0};
    if (census.processes == 1)
        add_process(&phrase, "", census.first);
    else if (census.one_comm)
        phrase_add(&phrase, "%zu %s processes", census.processes,
                   member_text(census.first, "comm"));
    else
        phrase_add(&phrase, "%zu processes", census.processes);
    return phrase;
}

struct phrase threads_phrase(struct json_object *object, int64_t known_pid) {
    struct census census = census_take(object);
    if (census.threads == 1)
        return thread_phrase(census.first, known_pid);
    struct phrase phrase = {0};
    if (census.threads > census.processes) {
        phrase_add(&phrase, "%zu threads", census.threads);
        const char *name = member_text(census.first, "name");
        const char *comm = member_text(census.first, "comm");
        if (census.name_length >= 2 && strncmp(name, comm, census.name_length) != 0)
            phrase_add(&phrase, " (%.*s%s)", census.name_length, name, census.one_name ? "" : "*");
        if (census.processes == 1 && census.pids[0] == known_pid)
            return phrase;
        phrase_add(&phrase, " of ");
    }
    phrase_add(&phrase, "%s", processes_phrase(object).text);
    if (census.processes > 1 && census.one_comm) {
        for (size_t i = 0; i < MIN(census.processes, PIDS_NAMED); i++)
            phrase_add(&phrase, "%s%" PRId64, i ? ", " : " [", census.pids[i]);
        phrase_add(&phrase, "%s]", census.processes > PIDS_NAMED ? ", …" : "");
    }
    return phrase;
}

/* Lines */

static struct { int width, column, hanging_indent; } line;

void line_begin(int indent, int hanging_indent) {
    line.width = MIN(terminal_width(), WIDTH_MAX);
    line.hanging_indent = MIN(hanging_indent, line.width / 2);
    line.column = printf("%*s", MIN(indent, line.width / 2), "");
}

static bool line_has_room(const char *text) {
    return line.column + text_width(text) <= line.width;
}

void line_put(enum style style, const char *format, ...) {
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);

    const char *rest = text;
    if (!line_has_room(text) && line.column > line.hanging_indent) {
        rest += strspn(text, " ,;");
        line.column = printf("\n%*s", line.hanging_indent, "") - 1;
    }
    AUTO_FREE char *fitted = text_fit(rest, line.width - line.column);
    style_printf(style, "%s", fitted);
    line.column += text_width(fitted);
}

void line_put_frames(struct json_object *object) {
    int count = 0;
    JSON_FOREACH(frame, member(object, "frames")) {
        AUTO_FREE char *name = text_fit(json_object_get_string(frame), FRAME_WIDTH_MAX);
        AUTO_FREE char *text = xasprintf("%s%s", count ? " ← " : " ", name);
        if (count++ >= FRAMES_ALWAYS && !line_has_room(text))
            return;
        line_put(STYLE_CYAN, "%s", text);
    }
}

void line_end(void) {
    putchar('\n');
}

/* Deadlocks */

static void print_deadlock(struct json_object *deadlock) {
    line_begin(0, 3);
    line_put(STYLE_RED, "DEADLOCK in %s", processes_phrase(deadlock).text);
    line_put(STYLE_PLAIN, ", seen since %s", time_text(member_int(deadlock, "since_ns")).text);
    line_put(STYLE_PLAIN,
             member_flag(deadlock, "ongoing") ? " (%s so far)" : " (for %s; it has ended)",
             member_duration(deadlock, "duration_us").text);
    line_end();

    struct json_object *threads = member(deadlock, "threads");
    size_t count = json_object_array_length(threads);
    int64_t pid = threads_pid(deadlock);
    for (size_t i = 0; i < count; i++) {
        struct json_object *thread = json_object_array_get_idx(threads, i);
        struct json_object *owner = json_object_array_get_idx(threads, (i + 1) % count);
        line_begin(3, 5);
        line_put(STYLE_BOLD, "%s", thread_phrase(thread, pid).text);
        line_put(STYLE_PLAIN, " waits for %s",
                 owner == thread ? "itself" : thread_phrase(owner, pid).text);
        line_put(STYLE_PLAIN, " in");
        line_put_frames(thread);
        line_end();
    }
    line_end();
}

void print_deadlocks(struct json_object *root) {
    JSON_FOREACH(deadlock, member(root, "deadlocks"))
    print_deadlock(deadlock);
}
