#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/units.h"
#include "index/job.h"
#include "processes/child.h"
#include "processes/images.h"
#include "processes/quota.h"
#include "unit.h"

#define NO_PROCESS 0

const uint32_t planted_value = 0x03b00b1e;

static struct {
    char folder[32];
    sd_event *event;
    struct cache *cache;
    struct images *images;
    uint64_t hanging_key; /* opening this file never ends */
    uint64_t rewritten_key;
} rig;

struct mapping {
    uint64_t start, end, offset, inode;
    char path[256];
};

static struct mapping mapping_at(const void *address) {
    AUTO_FCLOSE FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    while (fgets(line, sizeof(line), maps)) {
        struct mapping found = {0};
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64 " %255s", &found.start,
               &found.end, &found.offset, &found.inode, found.path);
        if ((uint64_t)address - found.start < found.end - found.start)
            return found;
    }
    return (struct mapping){0};
}

/* The inode number stands in for the key that BPF computes. */
static uint64_t key_at(int key_fd, const void *address) {
    (void)key_fd;
    static int calls;
    uint64_t key = mapping_at(address).inode;
    while (key == rig.hanging_key)
        pause();
    return key == rig.rewritten_key ? key + calls++ : key;
}

static void settled(void *context, struct image *image) {
    (void)context;
    assert_int_not_equal(image_state(image), IMAGE_PENDING);
}

static void images_restart(uint64_t cache_bytes) {
    static const char *const symbols[] = {"no_such_symbol", "planted_value", NULL};
    images_free(MOVE(rig.images));
    cache_free(MOVE(rig.cache));
    assert_int_equal(
        cache_new(rig.event, rig.folder, cache_bytes, &(struct siphash_key){1, 2}, &rig.cache), 0);
    struct images_options options = {
        .cache = rig.cache,
        .symbols = symbols,
        .key_at = key_at,
        .key_fd = -1,
        .settled = settled,
    };
    assert_int_equal(images_new(rig.event, &options, &rig.images), 0);
}

static int rig_setup(void **state) {
    (void)state;
    rig = (typeof(rig)){.folder = "/tmp/lookback-images.XXXXXX"};
    assert_non_null(mkdtemp(rig.folder));
    assert_true(sd_event_new(&rig.event) >= 0);
    images_restart(64 * MIB);
    return 0;
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int rig_teardown(void **state) {
    (void)state;
    images_free(MOVE(rig.images));
    cache_free(MOVE(rig.cache));
    sd_event_unref(rig.event);
    nftw(rig.folder, entry_remove, 4, FTW_DEPTH | FTW_PHYS);
    return 0;
}

static enum image_state settle(const struct image *image) {
    while (image_state(image) == IMAGE_PENDING || cache_status(rig.cache).is_writing)
        assert_true(sd_event_run(rig.event, 30000000) > 0);
    return image_state(image);
}

static struct image *add_mapping(const void *address) {
    struct mapping mapping = mapping_at(address);
    struct image_mapping seen = {
        .key = mapping.inode,
        .tid = getpid(),
        .start = mapping.start,
        .end = mapping.end,
        .path = mapping.path,
    };
    return images_add(rig.images, &seen);
}

static struct image *add_path(const char *path) {
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return images_add(
        rig.images, &(struct image_mapping){.key = status.st_ino, .tid = NO_PROCESS, .path = path});
}

static const char *name_at(struct image *image, const void *address) {
    struct mapping mapping = mapping_at(address);
    return image_function_at(image, (uint64_t)address - mapping.start + mapping.offset).name;
}

/* A copy, cut to `size_max` bytes. The caller frees its path. */
static char *copy_file(const char *original, const char *name, size_t size_max) {
    AUTO_CLOSE int from = open(original, O_RDONLY);
    AUTO_BUFFER bytes = {0};
    assert_int_equal(io_read_all(from, GIB, &bytes), 0);
    char *path = xasprintf("%s/%s", rig.folder, name);
    AUTO_CLOSE int to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
    assert_int_equal(io_write_all(to, bytes.bytes, MIN(bytes.size, size_max)), 0);
    return path;
}

static char *copy_self(const char *name, size_t size_max) {
    return copy_file("/proc/self/exe", name, size_max);
}

static size_t count_paths(const char *pattern) {
    glob_t found;
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

TEST(test_running_file_is_named_and_has_a_table) {
    struct image *image = add_mapping(key_at);
    assert_int_equal(image_state(image), IMAGE_PENDING);
    assert_int_equal(settle(image), IMAGE_READY);
    assert_string_equal(name_at(image, (char *)key_at + 1), "key_at");
    assert_int_equal(strlen(image_build_id(image)), 40);

    assert_non_null(image_unwind_table(image));
    assert_true(image_unwind_layout(image).row_count > 100);
    images_trim(rig.images);
    assert_string_equal(name_at(image, settled), "settled");

    assert_null(image_symbol(image, "no_such_symbol"));
    struct cursor planted = image_symbol_bytes(image, "planted_value");
    assert_int_equal(cursor_u32(&planted), planted_value);
}

TEST(test_vdso_is_indexed_from_our_own) {
    const void *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
    struct image *image =
        images_add(rig.images, &(struct image_mapping){.key = 1, .vdso = true, .path = "[vdso]"});
    assert_int_equal(settle(image), IMAGE_READY);
    struct mapping mapping = mapping_at(vdso);
    bool found = false;
    for (uint64_t offset = 0; offset < mapping.end - mapping.start; offset++)
        found |= strcmp(image_function_at(image, offset).name ?: "", "clock_gettime") == 0;
    assert_true(found);
}

TEST(test_deleted_file_is_reached_through_its_mapping_and_not_held) {
    if (geteuid() != 0)
        skip(); /* map_files needs a capability */
    AUTO_FREE char *path = copy_self("deleted", SIZE_MAX);
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    unlink(path);
    size_t descriptors = count_paths("/proc/self/fd/*");
    struct image *image = add_mapping(page);
    assert_int_equal(settle(image), IMAGE_READY);
    assert_string_equal(name_at(image, key_at), "key_at");
    assert_int_equal(count_paths("/proc/self/fd/*"), descriptors);
    munmap(page, 1);
}

TEST(test_another_file_at_the_path_is_refused_until_a_better_mapping) {
    AUTO_FREE char *path = copy_self("replaced", SIZE_MAX);
    struct image_mapping seen = {.key = mapping_at(key_at).inode, .tid = NO_PROCESS, .path = path};
    struct image *image = images_add(rig.images, &seen);
    assert_int_equal(settle(image), IMAGE_UNREACHABLE);
    assert_null(name_at(image, key_at));
    assert_ptr_equal(add_mapping(key_at), image);
    assert_int_equal(settle(image), IMAGE_READY);
}

TEST(test_file_rewritten_while_it_is_read_is_not_believed) {
    AUTO_FREE char *path = copy_self("rewritten", SIZE_MAX);
    struct image *image = add_path(path);
    rig.rewritten_key = image_key(image);
    assert_int_equal(settle(image), IMAGE_UNREACHABLE);
}

TEST(test_fifo_is_not_opened) {
    AUTO_FREE char *path = xasprintf("%s/fifo", rig.folder);
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_int_equal(settle(add_path(path)), IMAGE_UNREACHABLE);
}

TEST(test_damaged_file_costs_only_its_own_names) {
    AUTO_FREE char *path = copy_self("cut", 20);
    struct image *cut = add_path(path), *whole = add_mapping(key_at);
    assert_int_equal(settle(cut), IMAGE_UNREADABLE);
    assert_int_equal(settle(whole), IMAGE_READY);
    assert_int_equal(images_status(rig.images).unreadable, 1);
}

static int cut_file(void *context, const struct debug_query *query) {
    (void)query;
    assert_int_equal(truncate(context, 0), 0);
    return -ERANGE;
}

/* The indexer has mapped the file by the time that it asks for a debug file. */
TEST(test_file_cut_while_it_is_read_ends_only_the_indexer) {
    AUTO_FREE char *path = copy_file("/usr/bin/bash", "shrinking", SIZE_MAX);
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    AUTO_CLOSE int output_fd = memfd_create("index", 0);
    struct job job = {(const char *const[]){"index", NULL}, fd, -1, output_fd, cut_file, path};
    assert_true(job_run(&job) < 0);
    assert_int_equal(lseek(output_fd, 0, SEEK_END), 0);
}

TEST(test_others_go_on_while_a_file_never_answers) {
    AUTO_FREE char *path = copy_self("hanging", SIZE_MAX);
    struct stat status;
    stat(path, &status);
    rig.hanging_key = status.st_ino;
    for (uint64_t key = 1; key <= 40; key++)
        images_add(rig.images,
                   &(struct image_mapping){.key = key, .tid = NO_PROCESS, .path = path});
    assert_int_equal(settle(add_mapping(key_at)), IMAGE_READY);
    assert_int_equal(images_status(rig.images).pending, 40);
}

/* They never answer, so each that has started has a child for as long as the test lasts. */
static void foresee_hanging_files(uint64_t count) {
    AUTO_FREE char *path = copy_self("hanging", SIZE_MAX);
    struct stat status;
    stat(path, &status);
    rig.hanging_key = status.st_ino;
    for (uint64_t key = 1; key <= count; key++)
        images_add(rig.images, &(struct image_mapping){
                                   .key = key, .prefetch = true, .tid = -(pid_t)key, .path = path});
}

/* Eight of these would take every place that their file system has. */
TEST(test_needed_file_goes_before_those_that_are_only_prefetched) {
    foresee_hanging_files(40);
    assert_int_equal(settle(add_mapping(key_at)), IMAGE_READY);
    assert_int_equal(images_status(rig.images).pending, 40);
}

TEST(test_prefetched_file_leaves_the_queue_once_it_is_needed) {
    foresee_hanging_files(40);
    AUTO_FREE char *path = copy_self("last", SIZE_MAX);
    struct stat status;
    stat(path, &status);
    struct image *image = images_add(
        rig.images, &(struct image_mapping){.key = status.st_ino, .prefetch = true, .path = path});
    while (sd_event_run(rig.event, 10000) > 0)
        continue;
    assert_int_equal(image_state(image), IMAGE_PENDING);
    assert_int_equal(settle(add_path(path)), IMAGE_READY);
    assert_int_equal(images_status(rig.images).pending, 40);
}

TEST(test_cache_serves_a_restart_and_a_damaged_entry_is_made_again) {
    assert_int_equal(settle(add_mapping(key_at)), IMAGE_READY);
    images_restart(64 * MIB);
    assert_int_equal(settle(add_mapping(key_at)), IMAGE_READY);
    assert_int_equal(images_status(rig.images).from_cache, 1);

    images_restart(64 * MIB);
    AUTO_FREE char *pattern = xasprintf("%s/*.index", rig.folder);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    AUTO_CLOSE int fd = open(found.gl_pathv[0], O_WRONLY);
    globfree(&found);
    assert_int_equal(pwrite(fd, "damage", 6, 1000), 6);
    struct image *image = add_mapping(key_at);
    assert_int_equal(settle(image), IMAGE_READY);
    assert_int_equal(images_status(rig.images).indexed, 1);
    assert_string_equal(name_at(image, key_at), "key_at");
}

TEST(test_cache_keeps_to_its_size) {
    assert_int_equal(settle(add_mapping(key_at)), IMAGE_READY);
    uint64_t one = images_status(rig.images).cache_bytes;
    images_restart(4 * one + 4 * KIB); /* the secret takes a block */
    for (char name[] = "a"; *name < 'k'; ++*name) {
        AUTO_FREE char *path = copy_self(name, SIZE_MAX);
        assert_int_equal(settle(add_path(path)), IMAGE_READY);
    }
    AUTO_FREE char *pattern = xasprintf("%s/*.index", rig.folder);
    assert_in_range(count_paths(pattern), 3, 4);
    assert_int_equal(images_status(rig.images).cache_bytes, count_paths(pattern) * one);
}

static void remove_cache(void) {
    nftw(rig.folder, entry_remove, 4, FTW_DEPTH | FTW_PHYS);
}

TEST(test_index_is_held_in_memory_without_a_cache) {
    assert_int_equal(settle(add_path("/usr/bin/true")), IMAGE_READY);
    remove_cache();
    assert_int_equal(mkfifo(rig.folder, 0600), 0);
    struct image *image = add_mapping(key_at);
    assert_int_equal(settle(image), IMAGE_READY);
    assert_string_equal(name_at(image, key_at), "key_at");
}

TEST(test_deleted_cache_is_made_again_with_its_secret) {
    assert_int_equal(settle(add_path("/usr/bin/true")), IMAGE_READY);
    remove_cache();
    assert_int_equal(settle(add_mapping(key_at)), IMAGE_READY);
    struct siphash_key secret;
    assert_int_equal(cache_files_read_secret(rig.folder, &secret), 0);
    assert_true(secret.low == 1 && secret.high == 2);
    uint64_t bytes = images_status(rig.images).cache_bytes;

    images_restart(64 * MIB);
    assert_int_equal(settle(add_mapping(key_at)), IMAGE_READY);
    assert_int_equal(images_status(rig.images).from_cache, 1);
    images_free(MOVE(rig.images));
    while (cache_status(rig.cache).bytes == 0)
        sched_yield();
    assert_int_equal(cache_status(rig.cache).bytes, bytes);
}

static int open_only_index(void) {
    AUTO_FREE char *pattern = xasprintf("%s/*.index", rig.folder);
    CLEANUP(globfree) glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    return open(found.gl_pathv[0], O_WRONLY);
}

static long major_faults_of_thread(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_majflt;
}

TEST(test_pages_that_have_left_memory_are_read_by_another_thread) {
    struct image *image = add_mapping(key_at);
    assert_int_equal(settle(image), IMAGE_READY);
    assert_string_equal(name_at(image, key_at), "key_at");
    images_trim(rig.images);
    AUTO_CLOSE int fd = open_only_index();
    assert_int_equal(fsync(fd) ?: posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    sd_event_run(rig.event, 0);

    long faults = major_faults_of_thread();
    assert_string_equal(name_at(image, settled), "settled");
    assert_non_null(image_unwind_table(image));
    assert_int_equal(major_faults_of_thread(), faults);
}

/* To touch such a page is SIGBUS, as it is on a disk that fails. */
TEST(test_index_that_cannot_be_read_any_more_costs_only_its_names) {
    struct image *image = add_mapping(key_at);
    assert_int_equal(settle(image), IMAGE_READY);
    AUTO_CLOSE int fd = open_only_index();
    assert_int_equal(ftruncate(fd, 0), 0);
    sd_event_run(rig.event, 0);
    assert_null(name_at(image, key_at));
    assert_null(image_unwind_table(image));
    assert_null(image_symbol(image, "planted_value"));
    assert_int_equal(strlen(image_build_id(image)), 40);
}

/* The value is that of OpenSSL's SIPHASH with 1 and 3 rounds, for the bytes from 0 to 35. */
TEST(test_hash_of_file_keys_is_siphash) {
    struct siphash hash =
        siphash_begin((struct siphash_key){0x0706050403020100, 0x0f0e0d0c0b0a0908});
    for (uint64_t word = 0; word < 4; word++)
        siphash_add(&hash, 0x0706050403020100 + word * 0x0808080808080808);
    assert_int_equal(siphash_finish(&hash, 0x23222120, 36), 0x2cf508d3ada26206);
}

static void set_quota(const char *path, const char *text) {
    AUTO_FREE char *folder = xasprintf("%s%s", rig.folder, path);
    AUTO_FREE char *name = xasprintf("%s/cpu.max", folder);
    mkdir(folder, 0700);
    AUTO_FCLOSE FILE *file = fopen(name, "w");
    fputs(text, file);
}

TEST(test_the_tightest_quota_on_the_way_up_counts) {
    set_quota("/slice", "max 100000\n");
    set_quota("/slice/unit", "max 100000\n");
    assert_int_equal(quota_cpus(rig.folder, "/slice/unit"), 0);
    set_quota("/slice/unit", "450000 100000\n");
    assert_int_equal(quota_cpus(rig.folder, "/slice/unit"), 4);
    set_quota("/slice", "100000 50000\n");
    assert_int_equal(quota_cpus(rig.folder, "/slice/unit"), 2);
    set_quota("", "20000 100000\n"); /* as a container sees its own */
    assert_int_equal(quota_cpus(rig.folder, "/"), 1);
}

struct trial {
    int fds[2];
    int result;
};

static void trial_ended(void *context, int result) {
    ((struct trial *)context)->result = result;
}

static int trial_run(int (*run)(void *), int64_t deadline_ns) {
    struct trial trial = {.result = 1};
    assert_int_equal(pipe(trial.fds), 0);
    struct child_options options = {run, trial_ended, &trial, &trial.fds[1], 1, deadline_ns};
    AUTO(child) *child = NULL;
    assert_int_equal(child_start(rig.event, &options, &child), 0);
    while (trial.result > 0)
        assert_true(sd_event_run(rig.event, 30000000) > 0);
    close(trial.fds[0]);
    close(trial.fds[1]);
    return trial.result;
}

static int check_descriptors(void *context) {
    const struct trial *trial = context;
    return fcntl(trial->fds[0], F_GETFD) < 0 && fcntl(trial->fds[1], F_GETFD) >= 0 ? -EDOM : 0;
}

static int hang(void *context) {
    (void)context;
    return pause();
}

static int die(void *context) {
    (void)context;
    return raise(SIGKILL);
}

TEST(test_child_keeps_only_its_descriptors_and_reports_its_end) {
    assert_int_equal(trial_run(check_descriptors, NS_PER_MINUTE), -EDOM);
    assert_int_equal(trial_run(die, NS_PER_MINUTE), -EOWNERDEAD);
}

TEST(test_child_past_its_deadline_is_abandoned_and_reaped) {
    while (waitpid(-1, NULL, 0) > 0) /* those that other tests left */
        continue;
    assert_int_equal(trial_run(hang, 10 * NS_PER_MS), -ETIME);
    assert_true(sd_event_run(rig.event, 30000000) > 0);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(test_running_file_is_named_and_has_a_table),
        cmocka_unit_test(test_vdso_is_indexed_from_our_own),
        cmocka_unit_test(test_deleted_file_is_reached_through_its_mapping_and_not_held),
        cmocka_unit_test(test_another_file_at_the_path_is_refused_until_a_better_mapping),
        cmocka_unit_test(test_file_rewritten_while_it_is_read_is_not_believed),
        cmocka_unit_test(test_fifo_is_not_opened),
        cmocka_unit_test(test_damaged_file_costs_only_its_own_names),
        cmocka_unit_test(test_file_cut_while_it_is_read_ends_only_the_indexer),
        cmocka_unit_test(test_others_go_on_while_a_file_never_answers),
        cmocka_unit_test(test_needed_file_goes_before_those_that_are_only_prefetched),
        cmocka_unit_test(test_prefetched_file_leaves_the_queue_once_it_is_needed),
        cmocka_unit_test(test_cache_serves_a_restart_and_a_damaged_entry_is_made_again),
        cmocka_unit_test(test_cache_keeps_to_its_size),
        cmocka_unit_test(test_index_is_held_in_memory_without_a_cache),
        cmocka_unit_test(test_deleted_cache_is_made_again_with_its_secret),
        cmocka_unit_test(test_pages_that_have_left_memory_are_read_by_another_thread),
        cmocka_unit_test(test_index_that_cannot_be_read_any_more_costs_only_its_names),
        cmocka_unit_test(test_hash_of_file_keys_is_siphash),
        cmocka_unit_test(test_the_tightest_quota_on_the_way_up_counts),
        cmocka_unit_test(test_child_keeps_only_its_descriptors_and_reports_its_end),
        cmocka_unit_test(test_child_past_its_deadline_is_abandoned_and_reaped),
    };
    for (size_t i = 0; i < LENGTH(tests); i++) {
        tests[i].setup_func = rig_setup;
        tests[i].teardown_func = rig_teardown;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
