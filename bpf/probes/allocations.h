/* Samples the calls of an allocator, and holds each sampled block in a map until it is freed.
 *
 * The stack is taken at the call, and counted at the return, which tells whether it succeeded and
 * with what address. Allocators call each other, as realloc() does malloc(), and only the outermost
 * call counts. */
#pragma once

#include "bpf/probes/bytes.h"

/* No allocator's own frames take more. */
#define NESTED_STACK_BYTES_MAX 16384
/* A larger request fails. A C++ exception cannot pass a probe on the return, so none is asked for.
 */
#define ALLOCATION_BYTES_MAX (1ULL << 40)

DEFINE_MAP(held_blocks, BPF_MAP_TYPE_HASH, struct held_key, struct held_allocation, 1,
           BPF_F_NO_PREALLOC);

INLINE struct held_key held_key_of(__u64 address) {
    struct task_struct *task = bpf_get_current_task_btf();
    return (struct held_key){
        process_hash(task->tgid, task->group_leader->start_time, task->self_exec_id), address};
}

/* Once the map is half full, a block of less than this weight is held only by chance, and then with
 * this weight. It doubles as the rest fills, up to 4 GiB, so no leak is too large for the map. */
INLINE __u64 held_least_weight(void) {
    __s32 over = probe_controls.held - HELD_MAX / 2;
    return over < 0 ? 0 : 1024ULL << min_u64((__u32)over / (HELD_MAX / 2 / 23), 22);
}

SUBPROGRAM int held_add(__u64 address, const struct held_allocation *allocation) {
    if (!allocation)
        return 0;
    struct held_key key = held_key_of(address);
    struct held_allocation copy = *allocation;
    __u64 least = held_least_weight();
    if (copy.weight < least) {
        if ((bpf_get_prandom_u32() & (least - 1)) >= copy.weight)
            return 0;
        copy.events = least * EVENT_UNIT / copy.weight * copy.events / EVENT_UNIT;
        copy.weight = least;
    }
    if (bpf_map_update_elem(&held_blocks, &key, &copy, BPF_ANY))
        __sync_fetch_and_add(&probe_controls.unheld_bytes, copy.weight);
    else
        __sync_fetch_and_add(&probe_controls.held, 1);
    return 0;
}

/* False unless the block was held. `ret` may be NULL. */
SUBPROGRAM int held_remove(__u64 address, struct held_allocation *ret) {
    struct held_key key = held_key_of(address);
    const struct held_allocation *found = bpf_map_lookup_elem(&held_blocks, &key);
    if (!found)
        return false;
    if (ret)
        *ret = *found;
    if (!bpf_map_delete_elem(&held_blocks, &key))
        __sync_fetch_and_add(&probe_controls.held, -1);
    return true;
}

/* Fill in the size of a call, and take out the block that realloc() is given: once that is freed,
 * another thread can be given its address. */
SUBPROGRAM int allocation_read_arguments(struct pending_allocation *pending, __u64 call,
                                         __u64 first, __u64 second, __u64 third) {
    if (!pending)
        return 0;
    bool overflows = (first | second) >= ALLOCATION_BYTES_MAX || (first >> 32 && second >> 8) ||
                     (second >> 32 && first >> 8);
    pending->size = call == CALL_CALLOC           ? (overflows ? NEVER : first * second)
                    : call == CALL_POSIX_MEMALIGN ? third
                    : call <= CALL_NEW            ? first
                                                  : second;
    pending->result_at = call == CALL_POSIX_MEMALIGN ? first : 0;
    bool moves = call == CALL_REALLOC && first && pending->size < ALLOCATION_BYTES_MAX;
    pending->old_address = moves && held_remove(first, &pending->old) ? first : 0;
    return 0;
}

SUBPROGRAM int allocation_weigh(struct pending_allocation *pending, __u64 sp) {
    if (!pending)
        return 0;
    pending->sampled.weight =
        probe_counts(bpf_get_current_task_btf()) ? bytes_weigh(sp, pending->size) : 0;
    pending->sampled.stacks.thread = HASH_NONE;
    return 0;
}

/* Returns whether the call's return is wanted. */
INLINE bool allocation_begin(const volatile struct saved_registers *registers, __u64 call) {
    struct probe_thread *thread = probe_thread_of(bpf_get_current_task_btf());
    if (!thread)
        return false;
    struct pending_allocation *pending = &thread->allocation;
    if (pending->sp - registers->sp < NESTED_STACK_BYTES_MAX)
        return false;
    pending->sp = 0;
    allocation_read_arguments(pending, call, function_argument(registers, 0),
                              function_argument(registers, 1), function_argument(registers, 2));
    if (pending->size >= ALLOCATION_BYTES_MAX)
        return false;
    allocation_weigh(pending, registers->sp);
    if (call == CALL_MALLOC && !pending->sampled.weight)
        return false;
    pending->sp = registers->sp;
    struct scratch *scratch = pending->sampled.weight ? probe_scratch_claim() : NULL;
    if (scratch) {
        probe_stacks_take(scratch, NULL);
        pending->sampled.stacks = scratch->key.stacks;
        probe_scratch_release(scratch);
    }
    return true;
}

SUBPROGRAM int allocation_end(__u64 sp, __u64 result) {
    struct probe_thread *thread =
        bpf_task_storage_get(&probe_threads, bpf_get_current_task_btf(), NULL, 0);
    if (!thread || !thread->allocation.sp || sp <= thread->allocation.sp)
        return 0;
    struct pending_allocation *pending = &thread->allocation;
    bool is_its_return = sp == pending->sp + RETURN_ADDRESS_BYTES;
    pending->sp = 0;
    __u64 address = pending->result_at ? 0 : result;
    if (pending->result_at && !(__u32)result)
        bpf_probe_read_user(&address, sizeof(address), (void *)pending->result_at);
    if (!is_its_return)
        return 0;
    if (!address && pending->size && pending->old_address)
        held_add(pending->old_address, &pending->old);
    struct held_allocation *sampled = &pending->sampled;
    if (!address || !sampled->weight)
        return 0;
    sampled->time = bpf_ktime_get_ns();
    sampled->events = bytes_events(sampled->weight, pending->size);
    probe_count(&sampled->stacks, COUNT_ALLOC, sampled->weight, sampled->events);
    return held_add(address, sampled);
}
