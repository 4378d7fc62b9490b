/* Where nothing else describes the code, the frame pointer is followed only if the code shows that
 * it keeps one. Otherwise rbp may still hold an outer frame's, and following it would silently skip
 * a caller. */
#include "indexer/arch/x86/passes.h"

/* Code without symbols is taken to be compiled with frame pointers if a block of BLOCK_BYTES has
 * BLOCK_PROLOGUES prologues. */
#define BLOCK_BYTES (64 * KIB)
#define BLOCK_PROLOGUES 8

/* push %rbp; mov %rsp, %rbp */
static const uint8_t prologue[] = {0x55, 0x48, 0x89, 0xe5};

static bool has_prologues(const struct binary *binary, struct range range, unsigned wanted) {
    struct cursor code = binary_bytes_in(binary, range);
    for (; wanted; wanted--) {
        const uint8_t *found = cursor_left(&code)
                                   ? memmem(code.at, cursor_left(&code), prologue, sizeof(prologue))
                                   : NULL;
        if (!found)
            return false;
        code.at = found + sizeof(prologue);
    }
    return true;
}

/* `range` is the part of the gap to check. */
static void blocks_check(struct rows *rows, const struct range *gap, struct range range) {
    if (range.end - range.start < FUNCTION_ALIGNMENT_MAX) /* padding */
        return;
    for (uint64_t start = range.start; start < range.end; start += BLOCK_BYTES) {
        uint64_t end = MIN(start + BLOCK_BYTES, gap->end);
        struct range block = {end - MIN(end - gap->start, BLOCK_BYTES), end};
        if (has_prologues(rows->binary, block, BLOCK_PROLOGUES))
            rows_note_frame_pointer(rows, (struct range){start, MIN(end, range.end)});
    }
}

void frame_pointers_find(struct rows *rows, const range_list *gaps,
                         const struct functions *functions) {
    AUTO_VECTOR range_list symbols = {0};
    VECTOR_FOREACH(function, &functions->all)
        if (function->origin != ORIGIN_LABEL && gaps_at(gaps, function->start))
            VECTOR_PUSH(&symbols, (struct range){function->start, function->end});
    VECTOR_SORT(&symbols, range_compare);

    size_t next = 0;
    VECTOR_FOREACH(gap, gaps) {
        uint64_t checked_to = gap->start;
        for (; next < symbols.count && symbols.items[next].start < gap->end; next++) {
            struct range symbol = {symbols.items[next].start,
                                   MIN(symbols.items[next].end, gap->end)};
            if (symbol.start < checked_to)
                continue;
            blocks_check(rows, gap, (struct range){checked_to, symbol.start});
            if (has_prologues(rows->binary, symbol, 1))
                rows_note_frame_pointer(rows, symbol);
            checked_to = symbol.end;
        }
        blocks_check(rows, gap, (struct range){checked_to, gap->end});
    }
}
