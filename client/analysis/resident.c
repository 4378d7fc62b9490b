#include "client/analysis/resident.h"

#include "base/units.h"

void residents_add(struct residents *residents, uint32_t owner, const struct profile *profile,
                   const struct thread_counters *counters) {
    if (!counters->resident.last.at_ns)
        return;
    uint64_t key = (uint64_t)owner << 32 | profile->threads.items[counters->thread].pid;
    struct measured_process *process = VECTOR_FOR_KEY(&residents->list, &residents->positions, key,
                                                      (struct measured_process){.owner = owner});
    if (counters->resident.last.at_ns > process->range.last.at_ns)
        process->thread = counters->thread;
    resident_range_add(&process->range, &counters->resident);
}

static void total_add(struct resident_total *total, struct resident process, bool replaces) {
    if (replaces)
        *total = (struct resident_total){.at_ns = process.at_ns};
    if (process.at_ns != total->at_ns)
        return;
    total->bytes += process.all_kib * KIB;
    total->anonymous_bytes += process.anonymous_kib * KIB;
}

void resident_sum_add(struct resident_sum *sum, const struct resident_range *process) {
    total_add(&sum->first, process->first,
              !sum->first.at_ns || process->first.at_ns < sum->first.at_ns);
    total_add(&sum->last, process->last, process->last.at_ns > sum->last.at_ns);
}

void residents_clear(struct residents *residents) {
    VECTOR_FREE(&residents->list);
    table_clear(&residents->positions);
}
