/* Reads the memory of the process being walked: directly if it is the current one, or else from the
 * copy that a child of the daemon fills. */
#pragma once

#include "bpf/abi/requests.h"
#include "bpf/base/settings.h"
#include "bpf/unwind/state.h"

/* Stacks are copied by the page, and what is scattered over a heap in pieces of this size. */
#define MEMORY_COPY_PIECE_BYTES 128
#define MEMORY_COPY_PROBES 16
/* For one walk in a hook. The deepest stack, with none of its functions known, takes half of it. */
#define PEEKS_MAX 32768

DEFINE_MAP(memory_copies, BPF_MAP_TYPE_ARRAY, __u32, struct memory_copy, 1, BPF_F_MMAPABLE);

INLINE struct memory_copy *memory_copy_get(void) {
    return bpf_map_lookup_elem(&memory_copies, &(__u32){0});
}

/* Whether this walk has asked for memory, and so will be repeated. */
INLINE bool walk_will_repeat(const struct walk *walk) {
    const struct memory_copy *copy = walk->from_copy ? memory_copy_get() : NULL;
    return copy && copy->range_count != copy->ranges_copied;
}

/* Where the copy has a range, among its bytes. If it has not, returns NEVER and asks for it. A slot
 * is free unless its range points back at it, so no slot needs clearing. */
INLINE __u64 memory_copy_find(__u64 address, __u64 bytes) {
    struct memory_copy *copy = memory_copy_get();
    __u64 first = hash_mix(bytes, address);
    for (__u64 i = 0; copy && i < MEMORY_COPY_PROBES; i++) {
        __u64 slot = (first + i) % MEMORY_COPY_SLOTS;
        __u64 index = copy->slots[slot] % MEMORY_COPY_RANGES;
        const struct memory_range *range = &copy->ranges[index];
        if (index < copy->range_count && range->slot == slot) {
            if ((range->address & ~MEMORY_COPY_UNREADABLE) != address || range->bytes != bytes)
                continue;
            return index < copy->ranges_copied && range->address == address ? range->at : NEVER;
        }
        index = copy->range_count;
        OPAQUE(index);
        if (index >= MEMORY_COPY_RANGES || copy->bytes_used + bytes > MEMORY_COPY_BYTES)
            break;
        copy->ranges[index] = (struct memory_range){address, copy->bytes_used, bytes, slot};
        copy->slots[slot] = index;
        copy->range_count++;
        copy->bytes_used += bytes;
        break;
    }
    return NEVER;
}

/* The verifier must know that `bytes` fit `into`. `unit` is a power of two. */
INLINE bool memory_read(const struct walk *walk, void *into, __u64 bytes, __u64 address,
                        __u64 unit) {
    if (!walk->from_copy)
        return !bpf_probe_read_user(into, bytes, (void *)address);
    __u64 skew = address % unit;
    __u64 at = memory_copy_find(address - skew, (skew + bytes + unit - 1) & -unit);
    struct memory_copy *copy = memory_copy_get();
    OPAQUE(at);
    return copy && at < MEMORY_COPY_BYTES &&
           !bpf_probe_read_kernel(into, bytes, copy->bytes + at + skew);
}

/* Copy the BLOCK_BYTES at an address that is a multiple of them into walk->block. */
SUBPROGRAM int walk_fetch_block(struct walk *walk, __u64 address) {
    return walk && memory_read(walk, walk->block, BLOCK_BYTES, address, MEMORY_COPY_PAGE_BYTES);
}

/* A number of up to 8 bytes, at any address, without disturbing the block. If it cannot be read,
 * this returns 0 and sets walk->unreadable, so a series of reads needs one check. */
SUBPROGRAM __u64 walk_peek(struct walk *walk, __u64 address, __u64 bytes) {
    if (!walk || bytes > sizeof(walk->peeked))
        return 0;
    walk->peeked = 0;
    if (address < LOWEST_ADDRESS || (++walk->peeks > PEEKS_MAX && !walk->from_copy) ||
        !memory_read(walk, &walk->peeked, bytes, address, MEMORY_COPY_PIECE_BYTES))
        walk->unreadable = true;
    return walk->peeked;
}

/* Likewise, copy bytes to walk->copied. */
SUBPROGRAM int walk_copy(struct walk *walk, __u64 address, __u64 bytes) {
    if (!walk || bytes > sizeof(walk->copied))
        return false;
    if (!bytes || (address >= LOWEST_ADDRESS &&
                   memory_read(walk, walk->copied, bytes, address, MEMORY_COPY_PIECE_BYTES)))
        return true;
    walk->unreadable = true;
    return false;
}
