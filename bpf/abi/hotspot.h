/* What the HotSpot walker and the daemon agree on. */
#pragma once

#include "bpf/abi/runtimes.h"

/* A part of a code blob. It starts from the address in the member `pointer` or, if that is 0, from
 * the blob; and lies further on by the 32-bit member `offset`, unless that is 0. */
struct blob_part {
    __u16 pointer, offset;
};

/* Offsets in bytes, after the classes and members in HotSpot's source. */
struct hotspot_layout {
    __u64 reference_base; /* of compressed references */
    /* Variables, from the entry's base. */
    __u32 heaps, interpreter, call_stub_return;

    __u16 has_many_heaps, array_length, array_items;
    __u16 heap_start, heap_end, heap_map, heap_shift;
    __u16 queue_start, queue_bytes;
    __u16 block_bytes, block_used;

    __u16 blob_name, blob_bytes, blob_frame_words, blob_frame_complete;
    __u16 blob_method, blob_compile_id, blob_original_ip;
    struct blob_part code, descriptors, descriptors_end, scopes, metadata, deopt, deopt_handle;
    __u16 descriptor_bytes, descriptor_offset, descriptor_scope;
    __u16 number_bias; /* added to each byte of a variable-length number */

    __u16 frame_bytecode; /* below the frame pointer, in an interpreted frame */
    __u16 method_const, const_pool, const_name, const_code_bytes, const_flags, const_bytes;
    __u16 pool_class, pool_bytes, class_name;
    __u16 source_index, source_is_in_class; /* or else in the constant pool */
    __u16 symbol_length, symbol_text;

    __u16 thread_os, os_pthread, os_tid, thread_stack_end, thread_stack_bytes;
    __u16 thread_monitor, monitor_owner, monitor_object;
    /* These are 0 where the VM lacks them. */
    __u16 monitor_stack_lock, thread_owner_id, thread_locks_top, thread_locks;
    __u16 pointers_are_coloured; /* in handles, by the generational ZGC */

    /* Of java.lang.Thread. `reference_bytes` is 0 if references cannot be followed. */
    __u16 thread_object, object_is_handle, object_blocker, object_thread;
    __u16 reference_bytes, reference_shift;
};

/* A method's description is a word with the line from which its positions count, and then three
 * texts: its class, its name and its source file. */

_Static_assert(sizeof(struct hotspot_layout) <= sizeof(((struct runtime_entry *)0)->layout),
               "the layout fits an entry");
