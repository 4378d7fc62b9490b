/* Maps BPF arrays into memory, and writes the maps of files and of runtimes. */
#include <errno.h>
#include <sched.h>
#include <sys/mman.h>

#include "capture/internal.h"

int mapped_open(int map_fd, size_t offset, size_t size, struct mapped *ret) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, (off_t)offset);
    if (memory == MAP_FAILED)
        return -errno;
    *ret = (struct mapped){memory, size};
    return 0;
}

void mapped_close(struct mapped *mapped) {
    if (mapped->memory)
        munmap(MOVE(mapped->memory), mapped->size);
}

bool map_access_begin(const struct capture *capture) {
    const struct probe_options *probes = capture->options.probes;
    return probes && probe_options_have_events(probes) && sched_getscheduler(0) == SCHED_OTHER &&
           sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0;
}

void map_access_end(const bool *is_raised) {
    if (*is_raised)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
}

static void files_version_raise(struct capture *capture) {
    __atomic_add_fetch(&controls_of(capture)->files_version, 1, __ATOMIC_SEQ_CST);
}

int capture_set_file(struct capture *capture, uint64_t key, const struct file_entry *entry) {
    MAP_ACCESS(capture);
    int r = bpf_map_update_elem(bpf_map__fd(capture->programs->maps.files), &key, entry, BPF_EXIST);
    files_version_raise(capture);
    return r;
}

void capture_remove_file(struct capture *capture, uint64_t key) {
    MAP_ACCESS(capture);
    bpf_map_delete_elem(bpf_map__fd(capture->programs->maps.files), &key);
    files_version_raise(capture);
}

static int frame_cache_create(struct capture *capture) {
    AUTO_CLOSE int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "frame_cache", sizeof(uint32_t),
                                       sizeof(struct cached_frames), FRAME_CACHE_SLOTS, NULL);
    return fd < 0 ? fd
                  : bpf_map_update_elem(bpf_map__fd(capture->programs->maps.frame_caches),
                                        &(uint32_t){0}, &fd, BPF_ANY);
}

int capture_set_runtime(struct capture *capture, uint64_t key, const struct runtime_entry *entry) {
    if (entry->walker >= WALKER_RUBY && !capture->has_frame_cache)
        capture->has_frame_cache = frame_cache_create(capture) >= 0;
    MAP_ACCESS(capture);
    return bpf_map_update_elem(bpf_map__fd(capture->programs->maps.runtime_entries), &key, entry,
                               BPF_ANY);
}

void capture_remove_runtime(struct capture *capture, uint64_t key) {
    MAP_ACCESS(capture);
    bpf_map_delete_elem(bpf_map__fd(capture->programs->maps.runtime_entries), &key);
}
