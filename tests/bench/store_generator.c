/* Fills state directories with a busy host's data, through the daemon's own store.
 *
 *   store_generator record DIR FIRST END STACKS THREADS SERVICES   these windows; does not coarsen
 *   store_generator coarsen DIR               every hour that has ended
 *   store_generator repeat FILE DIR COUNT     copies of a file, each ending where the next begins
 *   store_generator keep DIR                  opens it as a daemon with default settings does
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

static struct store *open_store(const char *directory, int64_t coarsen_after_ns) {
    struct store_options options = store_default_options(HOST_CPUS);
    options.reserved_bytes = store_cache_bytes(options.max_bytes);
    options.steps[1].after_ns = coarsen_after_ns;
    struct store *store = NULL;
    require(store_open(directory, &options, &store), "open the store");
    return store;
}

static void finish(struct store *store) {
    require(store_flush(store), "write");
    struct store_status status = store_status(store);
    int64_t worker_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    printf("{\"bytes\": %" PRIu64 ", \"held_s\": %" PRId64 ", \"reach_s\": %" PRId64
           ", \"expired\": %" PRIu64 ", \"worker_s\": %f}\n",
           status.bytes, (status.end_ns - status.start_ns) / NS_PER_S, status.reach_ns / NS_PER_S,
           status.files_expired, (double)worker_ns / NS_PER_S);
    store_free(store);
}

static void record(char **words) {
    AUTO(host) *host =
        host_new((struct host_size){number(words[3]), number(words[4]), number(words[5])});
    struct store *store = open_store(words[0], NS_PER_DAY);
    for (uint32_t i = number(words[1]); i < number(words[2]); i++) {
        struct profile *window = host_window(host, i, START_NS + i * HOST_WINDOW_NS);
        require(store_flush(store), "write");
        store_add_window(store, window);
    }
    finish(store);
}

/* A day would take half an hour to record. Only a file's summary and directory hold times. */
static void write_earlier(const struct file *file, const struct disk *disk, uint32_t copy) {
    const struct directory *from = &file->directory;
    int64_t shift_ns = copy * file->summary.recorded_ns;
    AUTO_WRITER writer = {.zstd = ZSTD_createCCtx(), .summary = file->summary};
    writer.summary.end_ns = writer.summary.recorded_ns = 0;
    writer.summary.position_ns = file->summary.position_ns / (copy + 1) / 1000;
    VECTOR_FOREACH(span, &from->spans)
        for (size_t i = 0; i < span->windows; i++) {
            struct window window = from->windows.items[span->first_window + i];
            window.run_id += copy;
            window.start_ns -= shift_ns;
            window.end_ns -= shift_ns;
            writer_add_window(&writer, &window, i == 0);
        }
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

static void repeat(char **words) {
    AUTO_DECODER decoder = {0};
    AUTO(file) *file = NULL;
    AUTO_DISK disk = {.fd = -1};
    require(file_open(disk_open_file(AT_FDCWD, words[0]), &decoder, &file), "open the file");
    require(file_read_directory(file, &decoder), "read the file");
    require(disk_open(words[1], -1, &disk), "open the store");
    for (uint32_t copy = 1; copy <= number(words[2]); copy++)
        write_earlier(file, &disk, copy);
    puts("{}");
}

int main(int argc, char **argv) {
    if (argc == 8 && strcmp(argv[1], "record") == 0)
        record(argv + 2);
    else if (argc == 3 && strcmp(argv[1], "coarsen") == 0)
        finish(open_store(argv[2], 0));
    else if (argc == 5 && strcmp(argv[1], "repeat") == 0)
        repeat(argv + 2);
    else if (argc == 3 && strcmp(argv[1], "keep") == 0)
        finish(open_store(argv[2], store_default_options(HOST_CPUS).steps[1].after_ns));
    else
        return log_refusal(2, "usage: see the head of store_generator.c");
    return 0;
}
