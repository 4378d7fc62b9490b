/* objdump is given one function's bytes and no more: it has no sandbox, so it must not parse a file
 * that a profiled process chose. */
#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/units.h"
#include "client/analysis/annotate/listing.h"
#include "client/debuginfo/build.h"
#include "client/formats/printable.h"

#define FUNCTION_BYTES_MAX (4 * MIB)
#define TEXT_WIDTH_MAX 400

struct disassembler {
    struct build *build; /* NULL once it has failed */
    struct index index;
};

static int code_copy(const struct disassembler *disassembler, const struct index_function *function,
                     int to_fd) {
    const struct index *index = &disassembler->index;
    for (uint32_t i = 0; i < index->header->segment_count; i++) {
        uint64_t skipped = function->start - index->segments[i].address;
        off_t offset = (off_t)(index->segments[i].offset + skipped);
        size_t size = MIN(function->size, FUNCTION_BYTES_MAX);
        if (skipped < index->segments[i].size)
            return sendfile(to_fd, disassembler->build->fd, &offset, size) > 0 ? 0 : -EIO;
    }
    return -EIO;
}

static int objdump_run(int code_fd, uint64_t address, int output_fd) {
    AUTO_FREE char *start = xasprintf("--adjust-vma=0x%" PRIx64, address);
    const char *const arguments[] = {
        "objdump", "--disassemble-all", "--disassemble-zeroes",       "--no-show-raw-insn",
        start,     "--target=binary",   "--architecture=i386:x86-64", "/proc/self/fd/0",
        NULL,
    };
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, code_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    pid_t pid;
    int error = posix_spawnp(&pid, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return log_refusal(-error, "cannot run objdump, for the instructions: install binutils");
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
        return log_refusal(-EIO, "objdump failed: does it know x86-64?");
    return 0;
}

/* With the name of the function that it calls or jumps to, if that is another. */
static char *instruction_text(const struct index *index, const struct index_function *function,
                              const char *text) {
    const char *operand = strrchr(text, ' ');
    char *end = NULL;
    uint64_t target = operand && strncmp(operand, " 0x", 3) == 0 ? strtoull(operand, &end, 16) : 0;
    const struct index_function *found = end && !*end ? index_function_at(index, target) : NULL;
    const char *name = found && found != function ? index_function_name(index, found) : NULL;
    AUTO_FREE char *named = name ? xasprintf("%s <%s>", text, name) : NULL;
    return text_fit(named ?: text, TEXT_WIDTH_MAX);
}

static int function_disassemble(const struct disassembler *disassembler,
                                const struct index_function *function, listing *rows) {
    AUTO_CLOSE int code_fd = memfd_create("code", MFD_CLOEXEC);
    AUTO_FCLOSE FILE *output = fdopen(memfd_create("instructions", MFD_CLOEXEC), "r");
    int error = output ? code_copy(disassembler, function, code_fd) : -errno;
    if (error)
        return log_errno(error, "cannot read the code of %s", disassembler->build->path);
    error = objdump_run(code_fd, function->start, fileno(output));
    if (error)
        return error;

    rewind(output);
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; getline(&line, &size, output) > 0;) {
        char *rest;
        struct listing_row row = {.site.address = strtoull(line, &rest, 16)};
        if (strncmp(rest, ":\t", 2) != 0)
            continue;
        rest[strcspn(rest, "\n")] = '\0';
        row.text = instruction_text(&disassembler->index, function, rest + 2);
        VECTOR_PUSH(rows, row);
    }
    return 0;
}

/* Returns the first site that lies past the instructions. */
static const struct site *instructions_weigh(listing *instructions, uint64_t end_address,
                                             const struct site *site, const struct site *end) {
    struct listing_row *row = instructions->items, *last = row + instructions->count - 1;
    for (; site < end && site->address < end_address; site++) {
        while (row < last && row[1].site.address <= site->address)
            row++;
        /* A call can be sampled as itself, and as the last byte before a return address. */
        struct site sum = site->total > row->site.total ? *site : row->site;
        sum.address = row->site.address;
        sum.total = row->site.total + site->total;
        sum.self = row->site.self + site->self;
        row->site = sum;
    }
    return site;
}

/* Move over those that are near one with weight. */
static void instructions_keep(listing *instructions, size_t context, listing *rows) {
    size_t next = 0;
    bool after_gap = rows->count > 0, has_begun = false;
    for (size_t i = 0; i < instructions->count; i++) {
        if (!instructions->items[i].site.total)
            continue;
        after_gap |= has_begun && i > next + context;
        for (next = MAX(next + context, i) - context;
             next <= i + context && next < instructions->count; next++) {
            struct listing_row *row = &instructions->items[next];
            VECTOR_PUSH(rows, (struct listing_row){row->site, MOVE(row->text), after_gap});
            after_gap = false;
        }
        has_begun = true;
    }
}

static void disassembler_open(struct disassembler *disassembler,
                              const struct listing_options *options) {
    const struct profile *profile = options->profile;
    const struct module *module = &profile->modules.items[options->subject->module];
    disassembler->build = build_find(options->search, profile, options->subject->module, true);
    if (!disassembler->build)
        log_info("%s is gone or is another build now: for its instructions, name a folder that has "
                 "build %s with --debug-dir, or set $DEBUGINFOD_URLS",
                 profile_string(profile, module->path), profile_string(profile, module->build_id));
    else if (build_index(disassembler->build, &disassembler->index) < 0)
        build_free(MOVE(disassembler->build));
}

void listing_of_instructions(const struct listing_options *options, listing *rows) {
    AUTO_VECTOR struct sites sites = sites_weigh(options->profile, options->subject, SITE_ADDRESS);
    struct disassembler disassembler = {0};
    disassembler_open(&disassembler, options);

    const struct site *end = sites.list.items + sites.list.count;
    for (const struct site *site = sites.list.items; site < end;) {
        const struct index_function *function =
            disassembler.build ? index_function_at(&disassembler.index, site->address) : NULL;
        AUTO_LISTING instructions = {0};
        if (function && site->address - function->start < FUNCTION_BYTES_MAX &&
            function_disassemble(&disassembler, function, &instructions) < 0)
            build_free(MOVE(disassembler.build));
        if (!function || !instructions.count) {
            VECTOR_PUSH(rows, (struct listing_row){.site = *site++});
            continue;
        }
        site = instructions_weigh(
            &instructions, function->start + MIN(function->size, FUNCTION_BYTES_MAX), site, end);
        instructions_keep(&instructions, options->context, rows);
    }
    build_free(disassembler.build);
    index_unmap(&disassembler.index);
}
