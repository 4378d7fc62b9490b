/* Finds the command, parses its options and turns its result into an exit code. */
#include <locale.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/units.h"
#include "client/commands/command.h"

enum {
    EXIT_USAGE = 2,
    EXIT_UNAVAILABLE = 3,
};

#define COMMAND_ADDRESS(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(COMMAND_ADDRESS)};

static bool wants_help;

static const struct option_spec help_options[] = {
    {"help", 'h', NULL, option_flag, &wants_help, "show this help"},
    {0},
};

static void print_commands(FILE *out) {
    fputs("Usage: lookback COMMAND [source] [selection] [options]\n\n"
          "Shows what this host was doing, and waiting for, in any past range.\n\n",
          out);
    for (size_t i = 0; i < LENGTH(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nSee \"lookback COMMAND --help\" and lookback(1).\n", out);
}

static void print_help(const struct command *command) {
    printf("Usage: lookback %s [options]%s%s\n\n%s.\n", command->name, command->operand ? " " : "",
           command->operand ?: "", command->summary);
    if (command->details)
        printf("\n%s", command->details);
    printf("\nOptions:\n");
    if (command->options)
        options_print_help(command->options);
    options_print_help(help_options);

    const char *heading = "Options";
    for (const struct option_group *group = shared_option_groups(); group->options; group++) {
        if (!(command->shared & group->bit))
            continue;
        if (strcmp(heading, group->heading) != 0)
            printf("\n%s:\n", heading = group->heading);
        options_print_help(group->options);
    }
}

static int run_command(const struct command *command, int argc, char **argv) {
    AUTO_VECTOR VECTOR(const struct option_spec *) tables = {0};
    VECTOR_PUSH(&tables, help_options);
    if (command->options)
        VECTOR_PUSH(&tables, command->options);
    for (const struct option_group *group = shared_option_groups(); group->options; group++)
        if (command->shared & group->bit)
            VECTOR_PUSH(&tables, group->options);
    VECTOR_PUSH(&tables, NULL);

    int first = options_parse(tables.items, command->name, command->operands_target, argc, argv);
    if (first < 0)
        return ERROR_USAGE;
    if (wants_help) {
        print_help(command);
        return 0;
    }
    int end = command->operands_target ? argc : first + (command->operand != NULL);
    if (argc < end)
        return log_refusal(ERROR_USAGE, "%s needs a %s (see \"lookback %s --help\")", command->name,
                           command->operand, command->name);
    if (argc > end)
        return log_refusal(ERROR_USAGE, "unexpected argument \"%s\" (see \"lookback %s --help\")",
                           argv[end], command->name);

    if (command->operands_target)
        *command->operands_target = argv + first;
    else if (command->operand)
        *command->operand_target = argv[first];
    const struct query *query = query_from_options();
    return query ? command->run(query) : ERROR_USAGE;
}

static int run(int argc, char **argv) {
    if (argc < 2) {
        print_commands(stderr);
        return ERROR_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("lookback " LOOKBACK_VERSION);
        return 0;
    }
    wants_help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (wants_help && argc == 2) {
        print_commands(stdout);
        return 0;
    }
    int position = wants_help ? 2 : 1;
    for (size_t i = 0; i < LENGTH(commands); i++)
        if (strcmp(argv[position], commands[i]->name) == 0)
            return run_command(commands[i], argc - position, argv + position);
    return log_refusal(ERROR_USAGE, "\"%s\" is no command%s (see \"lookback --help\")",
                       argv[position], argv[position][0] == '-' ? "; the command comes first" : "");
}

#define HUGE_PAGE_BYTES (2 * MIB)
#define HUGE_HEAP_BYTES (64 * MIB)

/* A read frees and allocates much the same arrays for each shard, on any of its threads. Memory
 * that went back to the kernel in between would cost a page fault for each page. */
static void keep_freed_memory(void) {
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, HUGE_HEAP_BYTES + 8 * MIB);
}

/* Grow the heap once, untouched, and ask for huge pages in it. Its start keeps small pages, and is
 * all that a small command uses. */
static void use_huge_pages(void) {
    mallopt(M_MMAP_MAX, 0);
    AUTO_FREE char *heap = malloc(HUGE_HEAP_BYTES);
    mallopt(M_MMAP_MAX, INT_MAX);
    size_t small = 2 * HUGE_PAGE_BYTES - (uintptr_t)heap % HUGE_PAGE_BYTES;
    if (heap)
        madvise(heap + small, HUGE_HEAP_BYTES - small, MADV_HUGEPAGE);
}

int main(int argc, char **argv) {
    /* Names are UTF-8 whatever the user's locale, and are matched and measured as such. */
    setlocale(LC_CTYPE, "C.UTF-8");
    keep_freed_memory();
    use_huge_pages();

    int result = run(argc, argv);
    if (result == 0 && (fflush(stdout) != 0 || ferror(stdout)))
        result = log_errno(-errno, "cannot write the output");
    if (result == ERROR_USAGE)
        return EXIT_USAGE;
    if (result == ERROR_UNAVAILABLE)
        return EXIT_UNAVAILABLE;
    return result < 0 ? EXIT_FAILURE : result;
}
