/* lookback-indexer: the only program that parses what a profiled process controls. It enters its
 * sandbox, does one job on the descriptors that job.h describes, and exits. */
#include <errno.h>

#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "index/job.h"
#include "indexer/build.h"
#include "indexer/compile_units.h"
#include "indexer/containers.h"
#include "indexer/debug_files.h"
#include "indexer/entries.h"
#include "indexer/golang.h"
#include "indexer/hotspot.h"
#include "indexer/perf_map_reader.h"
#include "indexer/sandbox.h"
#include "indexer/symtab.h"

/* index [SYMBOL…]: the file's index, with the addresses of those symbols. */
static int index_job(const struct binary *binary, const char *const *arguments,
                     struct buffer *output) {
    AUTO(binary) *debug = binary_has_section(binary, ".symtab") ? NULL : debug_file_find(binary);
    index_build(binary, debug, arguments, output);
    return 0;
}

/* entries [SYMBOL…]: where its functions begin, or only those. */
static int entries_job(const struct binary *binary, const char *const *arguments,
                       struct buffer *output) {
    AUTO(binary) *debug = binary_has_section(binary, ".symtab") ? NULL : debug_file_find(binary);
    entries_write(binary, debug, arguments, output);
    return 0;
}

/* imports SYMBOL: nothing; it fails unless the file takes that symbol from a library. */
static int imports_job(const struct binary *binary, const char *const *arguments,
                       UNUSED struct buffer *output) {
    return *arguments && symtab_imports(binary, *arguments) ? 0 : -ENOENT;
}

/* identify: a struct identity. */
static int identify_job(const struct binary *binary, UNUSED const char *const *arguments,
                        struct buffer *output) {
    struct identity identity = {.has_code = binary->has_code};
    memcpy(identity.build_id, binary_identity(binary).text, sizeof(identity.build_id));
    buffer_append(output, &identity, sizeof(identity));
    return 0;
}

/* lines: see index/inline_stacks.h. */
static int lines_job(const struct binary *binary, UNUSED const char *const *arguments,
                     struct buffer *output) {
    AUTO_BUFFER request = {0};
    int error = io_read_all(JOB_REQUEST_FD, INDEX_BYTES_MAX, &request);
    if (error)
        return error;
    AUTO(locations) *locations = locations_new(cursor_over(request.bytes, request.size));
    AUTO(binary) *debug = binary_has_dwarf(binary) ? NULL : debug_file_find(binary);
    if (binary_has_dwarf(debug ?: binary))
        compile_units_locate(debug ?: binary, locations, output);
    else
        locations_write(locations, golang_locate(binary, locations) ? LINES_READ : LINES_ABSENT,
                        output);
    return 0;
}

/* perf-map: the request (the previous answer, or empty), updated with the file's new lines. */
static int perf_map_job(UNUSED const struct binary *binary, UNUSED const char *const *arguments,
                        struct buffer *output) {
    AUTO_BUFFER request = {0};
    struct perf_map previous = {0};
    int error = io_read_all(JOB_REQUEST_FD, PERF_MAP_BYTES_MAX, &request);
    if (!error && request.size)
        error = perf_map_parse(request.bytes, request.size, &previous);
    return error ?: perf_map_read(&previous, JOB_FILE_FD, output);
}

/* container ID: a struct container_names. */
static int container_job(UNUSED const struct binary *binary, const char *const *arguments,
                         struct buffer *output) {
    AUTO_BUFFER file = {0};
    struct container_names names;
    int error = *arguments ? io_read_all(JOB_FILE_FD, CONTAINER_FILE_BYTES_MAX, &file) : -EINVAL;
    if (!error)
        error =
            container_names_read((struct text){(char *)file.bytes, file.size}, *arguments, &names);
    if (!error)
        buffer_append(output, &names, sizeof(names));
    return error;
}

/* hotspot BASE FIELDS TYPES: a struct runtime_report. The file is the process's memory. */
static int hotspot_job(UNUSED const struct binary *binary, const char *const *arguments,
                       struct buffer *output) {
    if (!arguments[0] || !arguments[1] || !arguments[2])
        return -EINVAL;
    struct hotspot_request request = {text_number(text_of(arguments[0])),
                                      text_number(text_of(arguments[1])),
                                      text_number(text_of(arguments[2]))};
    struct runtime_report report;
    int error = hotspot_describe(JOB_FILE_FD, &request, &report);
    if (!error)
        buffer_append(output, &report, sizeof(report));
    return error;
}

static const struct job_type {
    const char *name;
    int (*run)(const struct binary *binary, const char *const *arguments, struct buffer *output);
    struct sandbox_limits limits;
    bool is_not_elf; /* its file, so it is given no binary */
} job_types[] = {
    {"index", index_job, .limits = {.memory_bytes = GIB, .cpu_seconds = 20}},
    {"entries", entries_job, .limits = {.memory_bytes = GIB, .cpu_seconds = 20}},
    {"imports", imports_job, .limits = {.memory_bytes = GIB, .cpu_seconds = 2}},
    {"identify", identify_job, .limits = {.memory_bytes = GIB, .cpu_seconds = 20}},
    {"lines", lines_job, .limits = {.memory_bytes = 8 * GIB, .cpu_seconds = 120}},
    {"perf-map", perf_map_job, {.memory_bytes = GIB / 2, .cpu_seconds = 15}, .is_not_elf = true},
    {"container", container_job, {.memory_bytes = GIB / 4, .cpu_seconds = 2}, .is_not_elf = true},
    {"hotspot", hotspot_job, {.memory_bytes = GIB / 4, .cpu_seconds = 2}, .is_not_elf = true},
};

static int job_do(const struct job_type *type, const char *const *arguments) {
    int error = sandbox_enter(&type->limits);
    if (error)
        return log_errno(error, "cannot enter the sandbox"), -ENOPKG;
    AUTO(binary) *binary = NULL;
    AUTO_BUFFER output = {0};
    error = type->is_not_elf ? 0 : binary_open(JOB_FILE_FD, &binary);
    error = error ?: type->run(binary, arguments, &output);
    return error ?: io_write_all(JOB_OUTPUT_FD, output.bytes, output.size);
}

int main(int count, char **arguments) {
    for (size_t i = 0; i < LENGTH(job_types) && count > 1; i++)
        if (strcmp(arguments[1], job_types[i].name) == 0)
            /* Exit handlers, such as a sanitizer's, need calls that the sandbox refuses. */
            _exit(-job_do(&job_types[i], (const char *const *)arguments + 2));
    log_error("this program is run by lookbackd and lookback, and is of no use by itself");
    return 2;
}
