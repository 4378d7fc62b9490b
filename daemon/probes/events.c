#include "probes/events.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/log.h"
#include "format/recorded.h"
#include "probes/files.h"
#include "probes/kernel.h"
#include "probes/nearest.h"
#include "profile/processor.h"
#include "profile/profile.h"

#define KPROBE "kprobe:"
#define UPROBE "uprobe:"
#define SYSCALL_ENTER "raw_syscalls:sys_enter"
#define SYSCALL_EXIT "raw_syscalls:sys_exit"
#define SITES_MAX 64 /* functions of one name, such as the instances of a template */

static const struct named_event {
    const char *name;
    unsigned parts;
    const char *description;
} named_events[] = {
    {"cpu", 1U << KIND_CPU, "time on a CPU"},
    {"offcpu", PARTS_OF_WAITS | PART_STALLS, "waits"},
    {"faults", 1U << KIND_FAULTS, "page faults"},
    {"alloc", 1U << KIND_ALLOC | 1U << KIND_LEAK, "allocations, and those still held at the end"},
    {"brk", 1U << KIND_BRK, "growth of the heap"},
    {"mmap", 1U << KIND_MMAP, "growth of mappings"},
};

/* Whether a compiler has split it off a function. */
static bool symbol_is_piece(const char *symbol) {
    return strstr(symbol, ".cold") || strstr(symbol, ".part.");
}

/* Whether a symbol is the function, perhaps as a compiler has specialised it. */
static bool symbol_is_function(const char *symbol, const char *function) {
    static const char *const suffixes[] = {".isra.", ".constprop.", ".lto_priv.",
                                           ".llvm.", "@",           NULL};
    struct text rest = text_of(symbol);
    return text_strip_start(&rest, function) && !symbol_is_piece(symbol) &&
           (!rest.length || text_starts_any(rest, suffixes));
}

/* The kernel */

struct name_search {
    struct nearest nearest;
    char *found;
    size_t matches;
};

static void name_search_clear(struct name_search *search) {
    nearest_clear(&search->nearest);
    free(search->found);
}

static void name_search_visit(void *context, const char *name) {
    struct name_search *search = context;
    if (!symbol_is_function(name, search->nearest.wanted))
        nearest_consider(&search->nearest, name);
    else if (!search->matches++)
        search->found = xstrdup(name);
}

/* The event of one system call can be preempted like a raw tracepoint, and that of all cannot. */
static int syscall_event_find(struct probe *probe, bool is_preemptible) {
    static const char *const other_names[][2] = {{"newstat", "stat"},        {"newfstat", "fstat"},
                                                 {"newlstat", "lstat"},      {"newuname", "uname"},
                                                 {"sendfile64", "sendfile"}, {"umount", "umount2"}};
    struct text call = text_of(probe->place);
    bool is_entry = text_strip_start(&call, "sys_enter_");
    text_strip_start(&call, "sys_exit_");
    const char *name = call.at;
    for (size_t i = 0; i < LENGTH(other_names); i++)
        if (strcmp(name, other_names[i][0]) == 0)
            name = other_names[i][1];
    probe->type = PROBE_SYSCALL;
    probe->only_syscall = is_preemptible ? syscall_number(name) : -1;
    return tracepoint_id(probe->only_syscall < 0 ? probe->name
                         : is_entry              ? SYSCALL_ENTER
                                                 : SYSCALL_EXIT,
                         &probe->event_id);
}

static int tracepoint_find(struct probe *probe, bool is_preemptible) {
    CLEANUP(name_search_clear) struct name_search search = {.nearest.wanted = probe->name};
    for (size_t i = 0; i < LENGTH(named_events); i++)
        nearest_consider(&search.nearest, named_events[i].name);
    if (strcmp(probe->name, "leak") == 0)
        return log_refusal(-EINVAL, "leak: that is a kind, which -e alloc records");
    int r = tracepoints_visit(name_search_visit, &search);
    if (r < 0)
        return r;
    const char *danger = strchr(probe->name, ':') ? tracepoint_danger(probe->name) : NULL;
    if (danger)
        return log_refusal(-EINVAL, "%s: refused, because %s", probe->name, danger);
    if (!search.found)
        return nearest_refuse(&search.nearest, probe->name, "no such event", "");
    probe->place = xstrdup(strchr(probe->name, ':') + 1);
    if (text_starts(text_of(probe->name), "syscalls:"))
        return syscall_event_find(probe, is_preemptible);
    probe->type = is_preemptible ? PROBE_EVENT : PROBE_TRACEPOINT;
    return is_preemptible ? tracepoint_id(probe->name, &probe->event_id) : 0;
}

static int kprobe_find(struct probe *probe, const char *function) {
    const char *danger = kernel_function_danger(function);
    if (danger)
        return log_refusal(-EINVAL, "%s: refused, because %s", probe->name, danger);
    CLEANUP(name_search_clear) struct name_search search = {.nearest.wanted = function};
    int r = kernel_functions_visit(name_search_visit, &search);
    if (r < 0)
        return r;
    if (!search.found)
        return nearest_refuse(&search.nearest, probe->name, "the kernel has no such function",
                              KPROBE);
    if (search.matches > 1)
        return log_refusal(-EINVAL, "%s: %zu functions of the kernel have that name", probe->name,
                           search.matches);
    probe->type = PROBE_KPROBE;
    probe->place = MOVE(search.found);
    return 0;
}

/* Files */

/* The FILE of "uprobe:FILE:REST", opened. A name of C++ has colons too, so
 * the first one ends the file's. */
struct named_file {
    char *prefix; /* "uprobe:FILE:" */
    const char *rest;
    int fd;
};

static void named_file_clear(struct named_file *file) {
    free(file->prefix);
    fd_cleanup(&file->fd);
}

static int named_file_open(const char *event, pid_t pid, struct named_file *ret) {
    const char *start = event + strlen(UPROBE), *colon = strchr(start, ':');
    if (!colon || colon == start || !colon[1])
        return log_refusal(-EINVAL, "%s: write uprobe:FILE:FUNCTION, as in uprobe:libc:getaddrinfo",
                           event);
    AUTO_FREE char *name = xasprintf("%.*s", (int)(colon - start), start);
    *ret =
        (struct named_file){xasprintf(UPROBE "%s:", name), colon + 1, file_open_named(name, pid)};
    if (ret->fd < 0)
        return log_refusal(-EINVAL, "%s: cannot open %s: %s", event, name,
                           ret->fd == -EBADFD ? "not a regular file" : strerror(-ret->fd));
    return 0;
}

static int named_file_visit(const struct named_file *file,
                            void (*visit)(void *context, const struct function_entry *entry),
                            void *context) {
    int r = file_visit_entries(file->fd, (const char *[]){NULL}, visit, context);
    if (r == -ENOEXEC)
        return log_refusal(-EINVAL, "%s%s: that file is no program or library for this processor",
                           file->prefix, file->rest);
    return r < 0 ? log_errno(r, "%s%s: cannot read that file", file->prefix, file->rest) : 0;
}

struct entry_search {
    struct nearest nearest;
    struct uprobe_set *set;
    uint16_t number;
    bool is_resolver;
};

static void entry_search_visit(void *context, const struct function_entry *entry) {
    struct entry_search *search = context;
    const char *wanted = search->nearest.wanted;
    if (!symbol_is_function(entry->symbol, wanted) &&
        (symbol_is_piece(entry->symbol) || !symbol_is_function(entry->demangled, wanted)))
        nearest_consider(&search->nearest, entry->demangled);
    else if (entry->record.is_resolver)
        search->is_resolver = true;
    else if (search->set->sites.count <= SITES_MAX)
        /* Not past the first instruction, to which a loop might go back. */
        uprobe_set_add(search->set, (struct uprobe_site){entry->record.offset,
                                                         entry->record.quick.jump, search->number});
}

static int uprobe_find(struct probe *probe, uint16_t number, pid_t pid) {
    CLEANUP(named_file_clear) struct named_file file = {.fd = -1};
    int r = named_file_open(probe->name, pid, &file);
    if (r < 0)
        return r;
    struct entry_search search = {{.wanted = file.rest}, &probe->uprobes, number, false};
    r = named_file_visit(&file, entry_search_visit, &search);
    AUTO_NEAREST nearest = search.nearest;
    if (r < 0)
        return r;
    if (search.is_resolver)
        return log_refusal(-EINVAL,
                           "%s: that symbol only chooses the function's code for this processor, "
                           "and is not called with it; probe that code by its own name",
                           probe->name);
    if (!probe->uprobes.sites.count)
        return nearest_refuse(&nearest, probe->name, "the file has no symbol for such a function",
                              file.prefix);
    if (probe->uprobes.sites.count > SITES_MAX)
        return log_refusal(-EINVAL, "%s: over %d functions have that name; give one's symbol",
                           probe->name, SITES_MAX);
    probe->type = PROBE_UPROBE;
    probe->uprobes.fd = MOVE_FD(file.fd);
    return 0;
}

/* Choosing */

static int add_probe(struct event_choice *choice, const char *name) {
    struct probe_options *options = &choice->options;
    if (options->probe_count == PROBES_MAX)
        return log_refusal(-EINVAL, "a recording takes at most %d tracepoints and probes",
                           PROBES_MAX);
    size_t number = options->probe_count++;
    struct probe *probe = &options->probes[number];
    *probe = (struct probe){.name = name, .uprobes.fd = -1};
    choice->parts |= 1U << KIND_CALLS;
    if (text_starts(text_of(name), KPROBE))
        return kprobe_find(probe, name + strlen(KPROBE));
    if (text_starts(text_of(name), UPROBE))
        return uprobe_find(probe, number, options->pid_count ? *options->pids : 0);
    return tracepoint_find(probe, options->is_preemptible);
}

int event_choice_add(struct event_choice *choice, const char *name) {
    if (recorded_kinds_have(&choice->names, name) && strcmp(name, "leak") != 0)
        return 0;
    VECTOR_PUSH(&choice->names, name);
    const struct named_event *event = named_events;
    while (event < named_events + LENGTH(named_events) && strcmp(event->name, name) != 0)
        event++;
    if (event == named_events + LENGTH(named_events))
        return add_probe(choice, name);
    if (event->parts & 1U << KIND_LEAK)
        VECTOR_PUSH(&choice->names, kind_info(KIND_LEAK)->name);
    choice->parts |= event->parts;
    choice->options.samples_cpu = choice->parts & 1U << KIND_CPU;
    choice->options.allocations = choice->parts & 1U << KIND_ALLOC;
    choice->options.brk = choice->parts & 1U << KIND_BRK;
    choice->options.mmap = choice->parts & 1U << KIND_MMAP;
    if (!(event->parts & (1U << KIND_BRK | 1U << KIND_MMAP)))
        return 0;
    return tracepoint_id(SYSCALL_ENTER, &choice->options.syscall_enter_id)
               ?: tracepoint_id(SYSCALL_EXIT, &choice->options.syscall_exit_id);
}

void event_choice_clear(struct event_choice *choice) {
    for (size_t i = 0; i < choice->options.probe_count; i++) {
        free(choice->options.probes[i].place);
        uprobe_set_clear(&choice->options.probes[i].uprobes);
    }
    VECTOR_FREE(&choice->names);
}

/* Listing */

struct listing {
    const char *pattern, *prefix;
    struct profile *names; /* which it keeps once each, and makes safe to print */
};

static void list_name(struct listing *listing, const char *name) {
    AUTO_FREE char *event = xasprintf("%s%s", listing->prefix, name);
    if (fnmatch(listing->pattern, event, 0) == 0)
        profile_add_string(listing->names, event);
}

static void list_tracepoint(void *context, const char *name) {
    if (!tracepoint_danger(name))
        list_name(context, name);
}

static void list_kernel_function(void *context, const char *name) {
    if (!kernel_function_danger(name) && !symbol_is_piece(name))
        list_name(context, name);
}

static void list_entry(void *context, const struct function_entry *entry) {
    if (!entry->record.is_resolver && !symbol_is_piece(entry->symbol))
        list_name(context, entry->demangled);
}

static int name_compare(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

int events_list(const char *pattern, pid_t pid) {
    AUTO(profile) *names = profile_new();
    AUTO_FREE char *within = xasprintf("*%s*", pattern);
    struct listing listing = {strpbrk(pattern, "*?[:") ? pattern : within, "", names};
    size_t listed = 0;
    for (size_t i = 0; i < LENGTH(named_events); i++)
        if (fnmatch(listing.pattern, named_events[i].name, 0) == 0)
            listed += printf("%-8s %s\n", named_events[i].name, named_events[i].description) > 0;

    CLEANUP(named_file_clear) struct named_file file = {.fd = -1};
    int r;
    if (text_starts(text_of(pattern), KPROBE)) {
        listing.prefix = KPROBE;
        r = kernel_functions_visit(list_kernel_function, &listing);
    } else if (text_starts(text_of(pattern), UPROBE)) {
        r = named_file_open(pattern, pid, &file);
        listing.prefix = file.prefix;
        r = r ?: named_file_visit(&file, list_entry, &listing);
    } else {
        r = tracepoints_visit(list_tracepoint, &listing);
    }
    AUTO_VECTOR string_list sorted = {0};
    for (size_t i = 1; i < names->strings.count; i++)
        VECTOR_PUSH(&sorted, profile_string(names, i));
    VECTOR_SORT(&sorted, name_compare);
    VECTOR_FOREACH(name, &sorted)
        puts(*name);
    if (!r && !listed && !sorted.count)
        log_info("no event matches \"%s\"", pattern);
    return r;
}
