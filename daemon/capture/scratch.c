/* Gives the programs working memory for the CPUs that are in use (see scratch_blocks in
 * bpf/sample/scratch.h). */
#include "base/log.h"
#include "capture/internal.h"

/* So many CPUs can come online between two calls, and find their memory ready. */
#define SPARE_CPUS 4

static unsigned scratch_shares(const struct capture *capture) {
    return capture->options.probes ? 2 : 1;
}

static unsigned blocks_for(const struct capture *capture, unsigned cpus) {
    return howmany(cpus * scratch_shares(capture), SCRATCH_BLOCK_CPUS);
}

void scratch_size_map(struct capture *capture) {
    struct bpf_map *blocks = capture->programs->maps.scratch_blocks;
    capture->programs->rodata->settings.scratch_shares = scratch_shares(capture);
    /* Twice over, for ordinals that go unused. */
    bpf_map__set_max_entries(blocks, 2 * blocks_for(capture, capture->possible_cpus));
    const struct bpf_map *block = bpf_map__inner_map(blocks);
    capture->scratch_blocks.value_size = bpf_map__value_size(block);
    capture->scratch_blocks.entries = bpf_map__max_entries(block);
}

int scratch_provide(struct capture *capture) {
    const struct programs *programs = capture->programs;
    /* A CPU keeps its ordinal while it is offline. */
    unsigned cpus = programs->data_ordinals->last_cpu_ordinal;
    unsigned online = online_cpus();
    unsigned wanted = MIN(blocks_for(capture, MAX(cpus, online) + SPARE_CPUS),
                          bpf_map__max_entries(programs->maps.scratch_blocks));
    for (unsigned *count = &capture->scratch_blocks.count; *count < wanted; ++*count) {
        AUTO_CLOSE int block = bpf_map_create(BPF_MAP_TYPE_ARRAY, "scratch_block", sizeof(uint32_t),
                                              capture->scratch_blocks.value_size,
                                              capture->scratch_blocks.entries, NULL);
        int r = block < 0 ? block
                          : bpf_map_update_elem(bpf_map__fd(programs->maps.scratch_blocks), count,
                                                &block, BPF_ANY);
        if (r < 0)
            return log_errno(r, "cannot allocate the BPF programs' memory for %u CPUs", online);
    }
    return 0;
}

uint64_t scratch_bytes(const struct capture *capture) {
    return (uint64_t)capture->scratch_blocks.count * capture->scratch_blocks.entries *
           capture->scratch_blocks.value_size;
}
