/* Fills state directories with a busy host's data, through the daemon's own store.
 *
 *   store_generator record DIR FIRST END STACKS THREADS SERVICES   these windows
 *   store_generator gather DIR                every hour that has ended, with its times
 *   store_generator coarsen DIR               the same, by the minute
 *   store_generator keep DIR                  opens it as a daemon with default settings does
 *   store_generator copy DIR MINUTES FILE...  as if they had been recorded so much later
 *   store_generator times FILE...             the size of their blocks of times
 *
 * Each prints its figures as JSON. */
#include "base/log.h"
#include "format/disk.h"
#include "format/file.h"
#include "format/writer.h"
#include "store/store.h"
#include "tests/bench/busy_host.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#define START_NS (INT64_C(1767225600) * NS_PER_S) /* on the hour */

static void require(int error, const char *what) {
    if (error < 0)
        exit(log_errno(error, "cannot %s", what) < 0);
}

static uint32_t number(const char *text) {
    return strtoul(text, NULL, 10);
}

static struct store *open_store(const char *directory, const struct compaction *hours) {
    struct store_options options = store_default_options(HOST_CPUS);
    options.reserved_bytes = store_cache_bytes(options.max_bytes);
    if (hours)
        options.steps[1] = *hours;
    struct store *store = NULL;
    require(store_open(directory, &options, &store), "open the store");
    return store;
}

static void finish(struct store *store) {
    require(store_flush(store), "write");
    struct store_status status = store_status(store);
    int64_t worker_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    printf("{\"bytes\": %" PRIu64 ", \"held_s\": %" PRId64 ", \"reach_s\": %" PRId64
           ", \"timed_s\": %" PRId64 ", \"expired\": %" PRIu64 ", \"worker_s\": %f}\n",
           status.bytes, (status.end_ns - status.start_ns) / NS_PER_S, status.reach_ns / NS_PER_S,
           (status.end_ns - status.times_start_ns) / NS_PER_S, status.files_expired,
           (double)worker_ns / NS_PER_S);
    store_free(store);
}

static void record(char **words) {
    AUTO(host) *host =
        host_new((struct host_size){number(words[3]), number(words[4]), number(words[5])});
    struct store *store = open_store(words[0], NULL);
    for (uint32_t i = number(words[1]); i < number(words[2]); i++) {
        struct profile *window = host_window(host, i, START_NS + i * HOST_WINDOW_NS);
        require(store_flush(store), "write");
        store_add_window(store, window);
    }
    finish(store);
}

static struct file *open_file(const char *path) {
    AUTO_DECODER decoder = {0};
    struct file *file = NULL;
    require(file_open(disk_open_file(AT_FDCWD, path), &decoder, &file), "open a file");
    require(file_read_directory(file, &decoder), "read a file");
    return file;
}

/* A day would take over an hour to record. A file's blocks count time from their span's start. */
static void write_later(const struct file *file, const struct disk *disk, int64_t shift_ns) {
    const struct directory *from = &file->directory;
    AUTO_WRITER writer = {.zstd = ZSTD_createCCtx(), .summary = file->summary};
    writer.summary.end_ns = writer.summary.recorded_ns = 0;
    writer.summary.position_ns += shift_ns;
    VECTOR_FOREACH(span, &from->spans)
        for (size_t i = 0; i < span->windows; i++) {
            struct window window = from->windows.items[span->first_window + i];
            window.sequence += shift_ns / HOST_WINDOW_NS;
            window.start_ns += shift_ns;
            window.end_ns += shift_ns;
            writer_add_window(&writer, &window, i == 0);
        }
    VECTOR_FOREACH(name, &from->syscalls)
        VECTOR_PUSH(&writer.directory.syscalls, *name);
    AUTO_NEW_FILE out = {0};
    require(new_file_create(disk, &writer.summary, &out), "create a file");
    writer.fd = out.fd;
    writer_begin(&writer);

    uint64_t body = from->blocks.items[0].offset, size = file->directory_offset - body;
    uint64_t new_body = writer.flushed + writer.output.size;
    require(file_read_bytes(file, body, size, buffer_extend(&writer.output, size)), "read");
    VECTOR_FOREACH(shard, &from->shards) {
        SHARD_FOREACH_BLOCK(entry, file, shard) {
            struct block_entry moved = *entry;
            moved.offset += new_body - body;
            VECTOR_PUSH(&writer.directory.blocks, moved);
        }
        writer_add_shard(&writer, shard->part, &from->processes.items[shard->first_process],
                         shard->processes);
    }
    require(writer_finish(&writer) ?: new_file_publish(&out), "write");
    ZSTD_freeCCtx(writer.zstd);
}

static void copy(char **words) {
    AUTO_DISK disk = {.fd = -1};
    require(disk_open(words[0], -1, &disk) ?: disk_make_folders(&disk), "open the store");
    for (char **path = words + 2; *path; path++) {
        AUTO(file) *file = open_file(*path);
        write_later(file, &disk, number(words[1]) * NS_PER_MINUTE);
    }
    puts("{}");
}

static void measure_times(char **paths) {
    uint64_t bytes = 0;
    for (; *paths; paths++) {
        AUTO(file) *file = open_file(*paths);
        VECTOR_FOREACH(block, &file->directory.blocks)
            bytes += block->type == BLOCK_TIMES ? block->size : 0;
    }
    printf("{\"bytes\": %" PRIu64 "}\n", bytes);
}

int main(int argc, char **argv) {
    if (argc == 8 && strcmp(argv[1], "record") == 0)
        record(argv + 2);
    else if (argc == 3 && strcmp(argv[1], "gather") == 0)
        finish(open_store(argv[2], &(struct compaction){NS_PER_HOUR, 0, 0}));
    else if (argc == 3 && strcmp(argv[1], "coarsen") == 0)
        finish(open_store(argv[2], &(struct compaction){NS_PER_HOUR, 0, NS_PER_MINUTE}));
    else if (argc == 3 && strcmp(argv[1], "keep") == 0)
        finish(open_store(argv[2], NULL));
    else if (argc >= 4 && strcmp(argv[1], "copy") == 0)
        copy(argv + 2);
    else if (argc >= 3 && strcmp(argv[1], "times") == 0)
        measure_times(argv + 2);
    else
        return log_refusal(2, "usage: see the head of store_generator.c");
    return 0;
}
