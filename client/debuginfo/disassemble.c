/* objdump is given one function's bytes and no more: it has no sandbox, so it must not parse a file
 * that a profiled process chose. */
#include "client/debuginfo/disassemble.h"

#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/units.h"
#include "client/formats/printable.h"

#define FUNCTION_BYTES_MAX (4 * MIB)
#define TEXT_WIDTH_MAX 400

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
                                const struct index_function *function, instruction_sink sink,
                                void *context) {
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
        uint64_t address = strtoull(line, &rest, 16);
        if (strncmp(rest, ":\t", 2) != 0)
            continue;
        rest[strcspn(rest, "\n")] = '\0';
        sink(context, address, instruction_text(&disassembler->index, function, rest + 2));
    }
    return 0;
}

uint64_t disassemble(struct disassembler *disassembler, uint64_t address, instruction_sink sink,
                     void *context) {
    const struct index_function *function =
        disassembler->build ? index_function_at(&disassembler->index, address) : NULL;
    if (!function || address - function->start >= FUNCTION_BYTES_MAX)
        return 0;
    if (function_disassemble(disassembler, function, sink, context) < 0)
        build_free(MOVE(disassembler->build));
    return function->start + MIN(function->size, FUNCTION_BYTES_MAX);
}

struct disassembler disassembler_open(const struct search *search, const struct profile *profile,
                                      uint32_t module) {
    struct disassembler disassembler = {.build = build_find(search, profile, module, true)};
    if (!disassembler.build)
        log_info("%s is gone or is another build now: for its instructions, name a folder that has "
                 "build %s with --debug-dir, or set $DEBUGINFOD_URLS",
                 profile_string(profile, profile->modules.items[module].path),
                 profile_string(profile, profile->modules.items[module].build_id));
    else if (build_index(disassembler.build, &disassembler.index) < 0)
        build_free(MOVE(disassembler.build));
    return disassembler;
}

void disassembler_clear(struct disassembler *disassembler) {
    build_free(disassembler->build);
    index_unmap(&disassembler->index);
}
