/* Builds an unwind table. Each reader (of .eh_frame, of Go's table, of the instructions) adds
 * regions, which are runs of code such as a function, and then commits them. Readers run in order
 * of trust: a region that overlaps a committed one is dropped. Addresses are virtual ones until the
 * table is written. */
#pragma once

#include "base/table.h"
#include "indexer/binary.h"

struct region {
    uint64_t start, end;
    uint32_t first_row, row_count;
};

struct region_row {
    uint32_t offset; /* from the region's start */
    uint32_t rule;
};

struct rows {
    const struct binary *binary;
    VECTOR(struct region) regions; /* the committed ones first, by address */
    size_t committed_count;
    struct region open;
    VECTOR(struct region_row) rows;
    VECTOR(struct unwind_rule) rules;
    struct table rule_numbers;
    range_list frame_pointers, fiber_roots; /* by offset in the file */
    bool has_short_assembly; /* which has no rows, and may have the size of padding */
};

struct rows *rows_new(const struct binary *binary);
void rows_free(struct rows *rows);
DEFINE_AUTO(rows)

/* Start a region. One that is not in executable code is dropped by rows_end(). */
void rows_begin(struct rows *rows, uint64_t start, uint64_t end);
/* The rule holds from `address` on. Addresses must not go down. */
void rows_add(struct rows *rows, uint64_t address, const struct unwind_rule *rule);
void rows_end(struct rows *rows);
void rows_commit(struct rows *rows);
/* Remove the committed regions for which the function is true. */
void rows_drop(struct rows *rows, bool (*is_wrong)(const struct rows *, const struct region *));
/* If a committed region starts at the address, give all of it this rule. */
void rows_override(struct rows *rows, uint64_t start, const struct unwind_rule *rule);

/* Where this code has no row, follow the frame pointer. */
void rows_note_frame_pointer(struct rows *rows, struct range code);
/* A return to this address ends a fiber's stack, whatever the rows say. */
void rows_note_fiber_root(struct rows *rows, uint64_t address);

/* The first committed region that ends after the address, or NULL. */
const struct region *rows_region_from(const struct rows *rows, uint64_t address);

/* Append the table as bpf/abi/unwind_table.h describes it. */
struct unwind_layout rows_write(struct rows *rows, struct buffer *output);

/* A rule that needs no more than its type. */
static inline struct unwind_rule rule_of_type(enum unwind_type type) {
    return (struct unwind_rule){.type = type, .index_register = REGISTER_NONE};
}

/* Stops the walk. Unlike the plain UNWIND_NONE, rows_note_frame_pointer() does not replace it. */
static inline struct unwind_rule rule_of_lost_frame(void) {
    struct unwind_rule rule = rule_of_type(UNWIND_NONE);
    rule.ip_place = PLACE_LOST;
    return rule;
}

/* An ordinary frame: the return address is just below the CFA, and nothing is saved. */
static inline struct unwind_rule rule_from_register(uint8_t cfa_register, int32_t cfa_offset) {
    struct unwind_rule rule = rule_of_type(UNWIND_REGISTER);
    rule.cfa_register = cfa_register;
    rule.cfa_offset = cfa_offset;
    rule.ip_place = PLACE_CFA;
    rule.ip_offset = -8;
    return rule;
}

static inline uint8_t rule_places(enum unwind_place bp_place, enum unwind_place bx_place) {
    return bp_place | bx_place << 4;
}

static inline bool rule_finds_caller(const struct unwind_rule *rule) {
    return rule->type == UNWIND_REGISTER || rule->type == UNWIND_DEREF;
}

static inline bool rule_is_frame_pointer(const struct unwind_rule *rule) {
    return rule->type == UNWIND_REGISTER && rule->cfa_register == REGISTER_BP &&
           rule->cfa_offset == 16 && rule->bp_offset == -16;
}
