/* A file's unwind table, as the indexer writes it and the unwinder reads it: one block of 32-bit
 * words that refers to nothing outside itself.
 *
 *   page_count + 1 words   the number of each page's first row, then row_count
 *   row_count words        struct unwind_row, by offset within each page
 *   rule_count * 4 words   struct unwind_rule, from the next multiple of 4 words
 *
 * Page N covers the file offsets from (first_page + N) << UNWIND_PAGE_SHIFT. A row holds until the
 * next one, across pages; before the first row and outside the pages the rule is UNWIND_NONE. */
#pragma once

#include <linux/types.h>

#define UNWIND_PAGE_SHIFT 12

/* x86-64 registers by their DWARF numbers. */
#define REGISTER_BX 3
#define REGISTER_BP 6
#define REGISTER_SP 7
#define REGISTER_COUNT 16
#define REGISTER_NONE 0xff

/* How to find the canonical frame address (CFA), which is the caller's stack pointer. */
enum unwind_type {
    UNWIND_NONE,          /* nothing is known: stop */
    UNWIND_ROOT,          /* the stack ends here, whole */
    UNWIND_REGISTER,      /* cfa_register + cfa_offset */
    UNWIND_DEREF,         /* *(cfa_register + cfa_offset + 8 * index_register) + cfa_addend */
    UNWIND_PLT,           /* cfa_register + cfa_offset, and 8 more if (ip & 15) >= cfa_addend */
    UNWIND_SIGNAL,        /* a sigreturn trampoline: the stack pointer is at a ucontext */
    UNWIND_FRAME_POINTER, /* no rule, but the code keeps a frame pointer */
    UNWIND_FIBER_ROOT,    /* the byte before a fiber's first return address */
    UNWIND_UNSUPPORTED,   /* described in a way that no rule expresses: stop */
};

/* Where the caller's value of a register is. */
enum unwind_place {
    PLACE_SAME,     /* still in the register */
    PLACE_CFA,      /* in memory at CFA + offset */
    PLACE_BP,       /* in memory at this frame's rbp + offset */
    PLACE_SP,       /* in memory at this frame's rsp + offset */
    PLACE_REGISTER, /* in the register whose number is the offset */
    PLACE_LOST,
};

/* Callers' frames are found from rsp, rbp or (in the loader's lazy binding) rbx, so only those are
 * restored. The other registers are known in the leaf and below a signal frame. */
struct unwind_rule {
    __s32 cfa_offset;
    __s16 cfa_addend;
    __s16 bp_offset;
    __s16 bx_offset;
    __s8 ip_offset; /* of the return address: nearly always PLACE_CFA, -8 */
    __u8 type;
    __u8 cfa_register;
    __u8 index_register; /* or REGISTER_NONE */
    __u8 ip_place;
    __u8 saved_places; /* rbp's place in the low four bits, rbx's in the high four */
};

struct unwind_row {
    __u16 page_offset;
    __u16 rule;
};

#define TEXT_OFFSET_NONE (~0ULL)

struct unwind_layout {
    /* The offset of the first executable segment, for text that is no longer mapped from the file.
     * TEXT_OFFSET_NONE if the executable segments are laid out differently in memory and file. */
    __u64 text_offset;
    __u32 first_page;
    __u32 page_count;
    __u32 row_count;
    __u32 rule_count;
};

_Static_assert(sizeof(struct unwind_row) == 4, "a row is one word");
_Static_assert(sizeof(struct unwind_rule) == 16, "a rule is four words");

static inline __u64 unwind_rows_word(const struct unwind_layout *layout) {
    return (__u64)layout->page_count + 1;
}

static inline __u64 unwind_rules_word(const struct unwind_layout *layout) {
    return (unwind_rows_word(layout) + layout->row_count + 3) & ~3ULL;
}

static inline __u64 unwind_table_words(const struct unwind_layout *layout) {
    return unwind_rules_word(layout) + 4ULL * layout->rule_count;
}
