#include "runtimes/programs.h"

#include <limits.h>

#include "base/units.h"
#include "runtimes/command.h"
#include "runtimes/scripts.h"

#define DEADLINE_NS (400 * NS_PER_MS)
#define IDLE_WINDOWS 1
/* In a storm of execs, further ones are known only if they last until a sweep. */
#define EXECS_MAX 16384
#define CUT_NAME_BYTES (COMM_BYTES - 1)

struct program {
    struct expiry expiry;
    char *name, *script, *application; /* or NULL */
    bool is_shell;                     /* as its exec showed */
    char read_comm[COMM_BYTES];        /* that it had when its command line was last wanted */
};

struct reading {
    struct thread_labels labels;
    bool is_interpreter;
    char name[NAME_MAX + 1], script[SCRIPT_BYTES], application[SCRIPT_BYTES];
};

static bool is_cut(const char comm[COMM_BYTES]) {
    return strnlen(comm, COMM_BYTES) == CUT_NAME_BYTES;
}

static bool continues(const char *name, const char comm[COMM_BYTES]) {
    return strlen(name) > CUT_NAME_BYTES && strncmp(name, comm, CUT_NAME_BYTES) == 0;
}

/* In the child */

static void keep_if_whole_name(struct reading *reading, const char *path) {
    const char *name = reading->labels.is_kernel ? path : basename(path);
    if (!*reading->name && continues(name, reading->labels.comm) && !strchr(name, ' '))
        snprintf(reading->name, sizeof(reading->name), "%.*s", (int)strcspn(name, "\n"), name);
}

/* A name comes from the file that was run, which may be a script. */
static void read_program(void *job) {
    struct reading *reading = job;
    pid_t pid = (pid_t)reading->labels.pid;
    AUTO_BUFFER text = {0};
    command_read_file(pid, reading->labels.is_kernel ? "comm" : "cmdline", &text);
    buffer_uint(&text, 0, 1);
    AUTO_FREE char **words = command_words(&text);
    if (reading->is_interpreter) {
        script_keep(reading->script, text_of(script_of_arguments(words) ?: ""));
        script_keep(reading->application, application_of_title(*words));
    }
    keep_if_whole_name(reading, *words);
    keep_if_whole_name(reading, reading->script);
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", pid);
    char path[PATH_MAX] = "";
    if (is_cut(reading->labels.comm) && readlink(link, path, sizeof(path) - 1) > 0)
        keep_if_whole_name(reading, path);
}

/* The table */

static void program_free(void *pointer) {
    struct program *program = pointer;
    free(program->name);
    free(program->script);
    free(program->application);
    free(program);
}

static struct program *program_find(struct known_programs *programs, uint64_t process) {
    struct program *program = table_pointer(&programs->by_process, process);
    if (program)
        expiry_touch(&program->expiry, programs->clock);
    return program;
}

static struct program *program_add(struct known_programs *programs, uint64_t process) {
    struct table_entry *entry = table_insert(&programs->by_process, process);
    struct program *program = entry->pointer = entry->pointer ?: NEW(struct program);
    expiry_touch(&program->expiry, programs->clock);
    return program;
}

static void set_if_unknown(char **known, const char *text) {
    if (!*known && *text)
        *known = xstrdup(text);
}

static void on_answered(void *context, const void *job) {
    const struct reading *reading = job;
    struct program *program = program_add(context, reading->labels.process);
    set_if_unknown(&program->name, reading->name);
    set_if_unknown(&program->script, reading->script);
    set_if_unknown(&program->application, reading->application);
}

void programs_start(struct known_programs *programs, sd_event *event,
                    const struct window_clock *clock, void (*settled)(void *context),
                    void *context) {
    struct errands_options options = {
        sizeof(struct reading), DEADLINE_NS, read_program, on_answered, programs, settled, context};
    *programs = (struct known_programs){clock, .errands = errands_new(event, &options)};
}

void programs_clear(struct known_programs *programs) {
    errands_free(programs->errands);
    TABLE_FOREACH(entry, &programs->by_process)
        program_free(entry->pointer);
    table_clear(&programs->by_process);
}

void programs_note_exec(struct known_programs *programs, const struct exec_event *event) {
    if (programs->by_process.count >= EXECS_MAX)
        return;
    struct buffer arguments = {.bytes = (uint8_t *)event->arguments, .size = event->size};
    AUTO_FREE char **words = command_words(&arguments);
    char script[SCRIPT_BYTES];
    script_keep(script, text_of(script_of_arguments(words) ?: ""));
    struct program *program = program_add(programs, event->process);
    program->is_shell = *words && name_is_of_shell(basename(*words));
    set_if_unknown(&program->script, script);
    const char *name = basename(event->path);
    if (strlen(name) > CUT_NAME_BYTES && strlen(event->path) < sizeof(event->path) - 1)
        set_if_unknown(&program->name, name);
}

void programs_note_living(struct known_programs *programs, const struct thread_labels *labels,
                          const struct process_origin *origin) {
    /* The kernel adds to a worker's name what it last worked on. */
    bool is_worker = labels->is_kernel && text_starts(text_of(labels->comm), "kworker/") &&
                     !text_starts(text_of(labels->comm), "kworker/R-");
    if (!origin->is_interpreter && (!is_cut(labels->comm) || is_worker))
        return;
    const struct program *image = program_find(programs, origin->image);
    if (image && (origin->is_interpreter ? image->is_shell : image->name != NULL))
        return;
    struct program *own = program_add(programs, labels->process);
    if (memcmp(own->read_comm, labels->comm, COMM_BYTES) == 0)
        return;
    memcpy(own->read_comm, labels->comm, COMM_BYTES);
    errands_add(programs->errands,
                &(struct reading){.labels = *labels, .is_interpreter = origin->is_interpreter});
}

struct program_labels programs_find(struct known_programs *programs,
                                    const struct thread_labels *labels,
                                    const struct process_origin *origin) {
    static const struct program unknown;
    const struct program *own = program_find(programs, labels->process) ?: &unknown;
    const struct program *image = program_find(programs, origin->image) ?: &unknown;
    const char *name = own->name ?: image->name ?: "";
    return (struct program_labels){continues(name, labels->comm) ? name : "",
                                   own->script ?: image->script ?: "",
                                   own->application ?: image->application ?: ""};
}

static bool keep_program(struct table_entry *entry, void *programs) {
    return expiry_advance(entry->pointer, ((struct known_programs *)programs)->clock,
                          IDLE_WINDOWS) != EXPIRY_FREE;
}

void programs_expire(struct known_programs *programs) {
    table_retain(&programs->by_process, keep_program, programs, program_free);
}
