/* The user-stack unwinder. For each frame it takes a rule from the file's table, or the frame
 * pointer, or the registers that a signal saved. If none of these applies, it stops. It leaves
 * generated code to its caller, which knows the runtimes.
 *
 * In BPF, calls of subprograms may nest eight deep, and here they reach seven. Under the
 * mitigations of speculative execution a return costs as much as a hundred instructions, so what
 * every frame needs is inlined. */
#pragma once

#ifdef __bpf__
#include "bpf/unwind/mappings.h"
#include "bpf/unwind/memory.h"
#include "bpf/unwind/tables.h"
#else
#include "bpf/base/compiler.h"
#include "bpf/unwind/state.h"

/* A test on the host defines these, in place of the three headers above. */
static int walk_find_mapping(struct walk *walk, __u64 address);
static __u64 mappings_version(const struct walk *walk);
static int walk_fetch_block(struct walk *walk, __u64 address);
static const struct table_cell *table_cell_at(__u32 index);
static __u64 *rule_cache_slot(__u32 index);
#endif

#define FRAME_BYTES_MAX (1 << 20)
/* Stands for callers that may be missing. No file has the id 0, so it is named [unknown]. */
#define FRAME_UNKNOWN 0

enum step_result {
    STEP_ENDED, /* false */
    STEP_TAKEN,
    STEP_GENERATED, /* walk->frame is in JIT code, or in a runtime's code without rows */
};

/* Read an aligned word of the process into walk->word. */
SUBPROGRAM int walk_read(struct walk *walk, __u64 address) {
    if (!walk || address % 8)
        return false;
    __u64 block_address = address & ~(__u64)(BLOCK_BYTES - 1);
    if (block_address != walk->block_address) {
        walk->block_address = NEVER;
        if (!walk_fetch_block(walk, block_address))
            return false;
        walk->block_address = block_address;
    }
    walk->word = walk->block[address / 8 % (BLOCK_BYTES / 8)];
    return true;
}

/* The same, with no call for a word in the block that was read last. */
INLINE bool walk_read_near(struct walk *walk, __u64 address) {
    if (RARELY((address & ~(__u64)(BLOCK_BYTES - 8)) != walk->block_address))
        return walk_read(walk, address);
    walk->word = walk->block[address / 8 % (BLOCK_BYTES / 8)];
    return true;
}

INLINE struct known_mappings *walk_known_mappings(struct walk *walk) {
    return &walk->known_mappings[walk->process % KNOWN_PROCESSES];
}

/* Put the mapping of an address in walk->mapping. */
INLINE bool walk_locate(struct walk *walk, __u64 address) {
    const struct mapping *mapping = &walk->mapping;
    if (address >= mapping->start && address < mapping->end)
        return true;
    struct known_mappings *known = walk_known_mappings(walk);
    for (int i = 0; i < KNOWN_MAPPINGS; i++)
        if (address >= known->items[i].start && address < known->items[i].end) {
            walk->mapping = known->items[i];
            return true;
        }
    if (!walk_find_mapping(walk, address))
        return false;
    known->items[known->next++ % KNOWN_MAPPINGS] = *mapping;
    if (mapping->has_file && mapping->file.announce_at != NEVER)
        known->version = 0; /* a later walk must announce the file */
    return true;
}

INLINE __u32 table_word_at(__u64 word) {
    const struct table_cell *cell = table_cell_at(word / 4);
    return cell ? cell->words[word % 4] : 0;
}

/* The number of the rule for an offset in this frame's file, or -1. */
SUBPROGRAM int walk_search_table(struct walk *walk, __u64 offset) {
    if (!walk)
        return -1;
    const struct file_entry *file = &walk->mapping.file;
    __u64 page = (offset >> UNWIND_PAGE_SHIFT) - file->layout.first_page;
    if (page >= file->layout.page_count)
        return -1;

    __u64 rows = file->table_word + unwind_rows_word(&file->layout);
    walk->row_low = rows + table_word_at(file->table_word + page);
    walk->row_high = rows + table_word_at(file->table_word + page + 1);
    /* A binary search, in which the rows before row_low start at or below the offset. Its bounds
     * are in memory, where the verifier does not follow them down each branch. */
    volatile __u64 *low = &walk->row_low, *high = &walk->row_high;
    for (int i = 0; i <= UNWIND_PAGE_SHIFT && *low < *high; i++) {
        __u64 middle = (*low + *high) / 2;
        if ((table_word_at(middle) & 0xffff) <= offset % (1U << UNWIND_PAGE_SHIFT))
            *low = middle + 1;
        else
            *high = middle;
    }
    return *low == rows ? -1 : (int)(table_word_at(*low - 1) >> 16);
}

/* Copy that rule to walk->rule, if there is one. A search misses the processor's caches three or
 * four times, so its result is cached. An entry is one word, which no interrupt can tear: 48 bits
 * of the hash, and the rule's number. */
INLINE bool walk_find_rule(struct walk *walk, __u64 offset) {
    const struct file_entry *file = &walk->mapping.file;
    __u64 hash = hash_mix(hash_mix(file->id, (__u64)file->table_word << 32), offset);
    __u64 *slot = rule_cache_slot(walk->rule_cache + hash % RULE_CACHE_SLOTS);
    if (!slot)
        return false;
    __u64 cached = *(volatile __u64 *)slot;
    if ((cached ^ hash) >> 16) {
        int found = walk_search_table(walk, offset);
        if (found < 0)
            return false;
        cached = hash >> 16 << 16 | found;
        if (!walk->interrupted) /* unlike return addresses, leaves seldom come again */
            *slot = cached;
    }
    const struct table_cell *cell =
        table_cell_at((file->table_word + unwind_rules_word(&file->layout)) / 4 + (__u16)cached);
    if (!cell)
        return false;
    __builtin_memcpy(&walk->rule, cell, sizeof(walk->rule));
    return true;
}

/* This and walk_fail() return false, so that a step can return their result. */
INLINE int walk_end(struct walk *walk, enum walk_end end) {
    walk->stack.end = end;
    return false;
}

/* After a frame pointer was followed, a failure is put down to the code that had no row. */
INLINE int walk_fail(struct walk *walk, enum walk_end end) {
    return walk_end(walk, walk->guessed ? WALK_NO_ROW : end);
}

INLINE bool walk_push(struct walk *walk, __u64 frame) {
    __u64 depth = walk->stack.depth;
    OPAQUE(depth);
    if (depth >= USER_FRAMES_MAX)
        return false;
    walk->stack.frames[depth] = frame;
    walk->stack.depth = depth + 1;
    walk->stack.hash = hash_mix(walk->stack.hash, frame);
    return true;
}

INLINE void walk_note_stack_pointer(struct walk *walk) {
    __u64 depth = walk->stack.depth;
    OPAQUE(depth);
    if (depth <= USER_FRAMES_MAX)
        walk->interpreted.stack_pointers[depth] = walk->registers[REGISTER_SP];
}

/* Copy a register to walk->word, if its value in this frame is known. */
INLINE bool walk_register(struct walk *walk, __u64 number) {
    OPAQUE(number);
    if (number >= REGISTER_COUNT)
        return false;
    walk->word = walk->registers[number];
    return walk->known >> number & 1;
}

SUBPROGRAM int walk_restore_from_elsewhere(struct walk *walk, __u64 place, __s64 offset) {
    if (!walk)
        return false;
    switch (place) {
    case PLACE_BP:
        return walk_register(walk, REGISTER_BP) && walk_read(walk, walk->word + offset);
    case PLACE_SP:
        return walk_read(walk, walk->registers[REGISTER_SP] + offset);
    case PLACE_REGISTER:
        return walk_register(walk, offset);
    default:
        return false;
    }
}

/* Find the caller's value of a register, in walk->word. */
INLINE bool walk_restore(struct walk *walk, __u64 number, __u64 place, __s64 offset, __u64 cfa) {
    if (place == PLACE_CFA)
        return walk_read_near(walk, cfa + offset);
    if (place == PLACE_SAME)
        return walk_register(walk, number);
    return walk_restore_from_elsewhere(walk, place, offset);
}

/* Move to the caller, whose stack pointer is `cfa`, by the places in walk->rule. */
SUBPROGRAM int walk_return(struct walk *walk, __u64 cfa) {
    if (!walk)
        return false;
    const struct unwind_rule *rule = &walk->rule;
    /* From the lowest address up, as they are usually saved, so that no block is read twice. */
    __u32 known = 1U << REGISTER_SP;
    known |= walk_restore(walk, REGISTER_BX, rule->saved_places >> 4, rule->bx_offset, cfa)
             << REGISTER_BX;
    __u64 bx = walk->word;
    known |= walk_restore(walk, REGISTER_BP, rule->saved_places & 15, rule->bp_offset, cfa)
             << REGISTER_BP;
    __u64 bp = walk->word;
    if (!walk_restore(walk, REGISTER_NONE, rule->ip_place, rule->ip_offset, cfa))
        return walk_fail(walk, WALK_UNREADABLE);

    walk->ip = walk->word;
    walk->registers[REGISTER_BP] = bp;
    walk->registers[REGISTER_BX] = bx;
    walk->registers[REGISTER_SP] = cfa;
    walk->known = known;
    walk->interrupted = false;
    return true;
}

SUBPROGRAM int walk_by_signal_frame(struct walk *walk) {
    if (!walk)
        return false;
    __u64 saved = walk->registers[REGISTER_SP] + UCONTEXT_REGISTERS_OFFSET;
    for (__u64 i = 0; i < REGISTER_COUNT; i++) {
        if (!walk_read(walk, saved + 8 * i))
            return walk_fail(walk, WALK_UNREADABLE);
        walk->registers[(UCONTEXT_REGISTER_NUMBERS >> (4 * i)) % REGISTER_COUNT] = walk->word;
    }
    if (!walk_read(walk, saved + 8ULL * UCONTEXT_IP_INDEX))
        return walk_fail(walk, WALK_UNREADABLE);
    walk->ip = walk->word;
    walk->known = REGISTERS_ALL;
    walk->interrupted = true;
    return true;
}

/* Step out of a frame that has changed no register but the stack pointer. */
INLINE int walk_by_depth(struct walk *walk, __u64 depth) {
    walk->rule.ip_place = PLACE_CFA;
    walk->rule.ip_offset = -RETURN_ADDRESS_BYTES;
    walk->rule.saved_places = PLACE_SAME << 4 | PLACE_SAME;
    return walk_return(walk, walk->registers[REGISTER_SP] + depth);
}

/* depth_outside_frame() for this frame's next instruction. */
SUBPROGRAM int walk_depth_outside_frame(struct walk *walk) {
    if (!walk || !walk->interrupted)
        return 0;
    __u64 word = walk->ip & ~7ULL, shift = walk->ip % 8 * 8;
    __u64 code = walk_read(walk, word) ? walk->word >> shift : 0;
    if (shift > 32 && walk_read(walk, word + 8))
        code |= walk->word << (64 - shift);
    return depth_outside_frame(code);
}

/* Compilers also leave out the frame on paths that make no call. The return address is then on top
 * of the stack, but any other pointer to code could be there too. So only mark that a caller may be
 * missing. */
INLINE void walk_mark_missing_caller(struct walk *walk) {
    __u64 sp = walk->registers[REGISTER_SP];
    if (walk->interrupted && sp % STACK_ALIGNMENT && walk_read(walk, sp) &&
        walk_locate(walk, walk->word)) {
        walk_note_stack_pointer(walk);
        walk_push(walk, FRAME_UNKNOWN);
    }
}

/* Step out of a frame that has the caller's frame pointer right below the return address. */
INLINE int walk_by_frame_record(struct walk *walk, __u64 cfa) {
    walk->rule.ip_place = PLACE_CFA;
    walk->rule.ip_offset = -RETURN_ADDRESS_BYTES;
    walk->rule.saved_places = PLACE_LOST << 4 | PLACE_CFA;
    walk->rule.bp_offset = -FRAME_RECORD_BYTES;
    return walk_return(walk, cfa);
}

INLINE int walk_leave_by_frame_pointer(struct walk *walk) {
    if (!walk_register(walk, REGISTER_BP) ||
        walk->word - walk->registers[REGISTER_SP] > FRAME_BYTES_MAX)
        return walk_end(walk, WALK_NO_ROW);
    return walk_by_frame_record(walk, walk->word + FRAME_RECORD_BYTES);
}

INLINE int walk_by_frame_pointer(struct walk *walk) {
    walk->guessed = true;
    int depth = walk_depth_outside_frame(walk);
    if (depth)
        return walk_by_depth(walk, depth);
    if (walk->mapping.has_file)
        walk_mark_missing_caller(walk);
    return walk_leave_by_frame_pointer(walk);
}

/* Record walk->frame. */
INLINE bool walk_keep_frame(struct walk *walk) {
    if (frame_tag(walk->frame) == TAG_JIT)
        walk->stack.process = walk->process;
    walk_note_stack_pointer(walk);
    return walk_push(walk, walk->frame) || walk_end(walk, WALK_TOO_DEEP);
}

/* After STEP_GENERATED, for code that no walker knows. */
SUBPROGRAM int walk_step_by_frame_pointer(struct walk *walk) {
    return walk && walk_keep_frame(walk) && walk_by_frame_pointer(walk);
}

INLINE int walk_by_rule(struct walk *walk) {
    const struct unwind_rule *rule = &walk->rule;
    if (!walk_register(walk, rule->cfa_register))
        return walk_end(walk, WALK_UNSUPPORTED);
    __u64 cfa = walk->word + rule->cfa_offset;

    if (rule->type == UNWIND_PLT && (__s64)(walk->ip % PLT_ENTRY_BYTES) >= rule->cfa_addend)
        cfa += PLT_PUSH_BYTES;
    if (rule->type == UNWIND_DEREF) {
        if (rule->index_register != REGISTER_NONE) {
            if (!walk_register(walk, rule->index_register))
                return walk_end(walk, WALK_UNSUPPORTED);
            cfa += 8 * walk->word;
        }
        if (!walk_read(walk, cfa))
            return walk_fail(walk, WALK_UNREADABLE);
        cfa = walk->word + rule->cfa_addend;
    }
    bool made_call = !walk->interrupted;
    if (!walk_return(walk, cfa))
        return false;
    walk->guessed = false;
    /* Some fibers start with no return address. A leaf whose rule is wrong may find a zero too. */
    if (!walk->ip && made_call && cfa % STACK_ALIGNMENT == 0)
        return walk_end(walk, WALK_WHOLE);
    return true;
}

/* Other fibers return to the first byte of a function, and padding comes before that. */
SUBPROGRAM int walk_returns_to_entry(struct walk *walk, __u64 offset) {
    if (!walk)
        return false;
    const struct unwind_rule *rule = &walk->rule;
    return !walk->interrupted && !walk->guessed && walk->stack.depth > 1 &&
           walk->registers[REGISTER_SP] % STACK_ALIGNMENT == 0 &&
           walk_find_rule(walk, offset + 1) && rule->type == UNWIND_REGISTER &&
           rule->cfa_register == REGISTER_SP && rule->cfa_offset == RETURN_ADDRESS_BYTES;
}

/* Record this frame and move to its caller. Returns an enum step_result. */
SUBPROGRAM int walk_step(struct walk *walk) {
    if (!walk)
        return false;
    /* After a call that never returns, the return address lies in the next function. */
    __u64 address = walk->ip - !walk->interrupted;
    if (!walk_locate(walk, address))
        return walk_fail(walk, WALK_NO_MAPPING);

    const struct mapping *mapping = &walk->mapping;
    __u64 offset = address - mapping->start + mapping->file_offset;
    bool has_table = mapping->has_file && mapping->file.state == FILE_LOADED;
    __u8 type = has_table && walk_find_rule(walk, offset) ? walk->rule.type : UNWIND_NONE;
    if (type == UNWIND_NONE && has_table && walk_returns_to_entry(walk, offset))
        type = UNWIND_FIBER_ROOT;
    /* No call precedes these return addresses, so undo the subtraction above. */
    if ((type == UNWIND_SIGNAL && walk->stack.depth) || type == UNWIND_FIBER_ROOT)
        offset += !walk->interrupted;

    walk->frame = (__u64)mapping->file.id << FRAME_OFFSET_BITS | frame_file_offset(offset);
    if (!mapping->has_file) {
        walk->frame = frame_pack(TAG_JIT, address);
    } else if (mapping->file.build && !walk->interpreted.build) {
        walk->interpreted.build = mapping->file.build;
        walk->interpreted.file_id = mapping->file.id;
        walk->interpreted.file_key = mapping->file_key;
        walk->interpreted.file_base = mapping->start - mapping->file_offset;
    }
    bool is_32_bit = registers_are_32_bit(&walk->saved);
    if (is_32_bit || registers_are_of_new_thread(&walk->saved))
        return walk_keep_frame(walk) && walk_end(walk, is_32_bit ? WALK_32_BIT : WALK_WHOLE);
    if (!mapping->has_file || (type == UNWIND_FRAME_POINTER && mapping->file.build))
        return STEP_GENERATED;
    if (!walk_keep_frame(walk))
        return false;
    if (mapping->file.state == FILE_PENDING)
        return walk_end(walk, WALK_TABLE_PENDING);
    if (mapping->file.state == FILE_NO_TABLE)
        return walk_end(walk, WALK_NO_TABLE);

    switch (type) {
    case UNWIND_NONE:
        return walk_end(walk, WALK_NO_ROW);
    case UNWIND_ROOT:
        return walk_end(walk, WALK_WHOLE);
    case UNWIND_FIBER_ROOT: /* an instruction in that one byte is the last of another function */
        return walk->interrupted ? walk_by_depth(walk, RETURN_ADDRESS_BYTES)
                                 : walk_end(walk, WALK_WHOLE);
    case UNWIND_FRAME_POINTER:
        return walk_by_frame_pointer(walk);
    case UNWIND_SIGNAL:
        return walk_by_signal_frame(walk);
    case UNWIND_REGISTER:
    case UNWIND_DEREF:
    case UNWIND_PLT:
        return walk_by_rule(walk);
    default:
        return walk_end(walk, WALK_UNSUPPORTED);
    }
}

/* Start from walk->saved. Take steps until the walk has ended, then call walk_finish(). */
INLINE void walk_begin(struct walk *walk) {
    registers_by_dwarf_number(&walk->saved, walk->registers);
    walk->ip = walk->saved.ip;
    walk->known = REGISTERS_ALL;
    /* The system call is the trampoline's last instruction. */
    walk->interrupted = walk->saved.syscall != SYSCALL_SIGRETURN;
    walk->guessed = false;
    walk->block_address = NEVER;
    walk->mapping.end = 0;
    struct known_mappings *known = walk_known_mappings(walk);
    __u64 version = mappings_version(walk);
    if (!version || version != known->version) {
        known->version = version;
        known->next = 0;
        for (int i = 0; i < KNOWN_MAPPINGS; i++)
            known->items[i].end = 0;
    }
    walk->stack.depth = 0;
    walk->stack.end = WALK_TOO_DEEP;
    walk->stack.hash = 0;
    walk->stack.process = 0;
    walk->interpreted.build = 0;
    walk->generated.has_begun = walk->generated.code_bytes = walk->peeks = 0;
}

INLINE void walk_finish(struct walk *walk) {
    struct stack_event *stack = &walk->stack;
    stack->hash = hash_finish(hash_mix(hash_mix(stack->hash, stack->process), stack->end));
}
