#include "indexer/frame_pointers.h"

#include "base/units.h"

/* Code without symbols is taken to be compiled with frame pointers where so many prologues lie in
 * so many bytes. */
#define REGION_BYTES (64 * KIB)
#define REGION_PROLOGUES 8

/* push %rbp; mov %rsp, %rbp */
static const uint8_t prologue[] = {0x55, 0x48, 0x89, 0xe5};

static bool has_prologues(const struct binary *binary, struct range range, unsigned wanted) {
    struct cursor code = binary_bytes_at(binary, range.start);
    code = cursor_take(&code, range.end - range.start);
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

/* `range` is the part of the gap to judge. */
static void regions_judge(struct rows *rows, const struct range *gap, struct range range) {
    if (range.end - range.start < FUNCTION_ALIGNMENT_MAX) /* padding */
        return;
    for (uint64_t start = range.start; start < range.end; start += REGION_BYTES) {
        uint64_t end = MIN(start + REGION_BYTES, gap->end);
        struct range region = {end - MIN(end - gap->start, REGION_BYTES), end};
        if (has_prologues(rows->binary, region, REGION_PROLOGUES))
            rows_note_frame_pointer(rows, (struct range){start, MIN(end, range.end)});
    }
}

void frame_pointers_find(struct rows *rows, const struct gaps *gaps,
                         const struct functions *functions) {
    AUTO_VECTOR VECTOR(struct range) symbols = {0};
    VECTOR_FOREACH(function, &functions->all)
        if (function->origin != ORIGIN_LABEL && gaps_at(gaps, function->start))
            VECTOR_PUSH(&symbols, (struct range){function->start, function->end});
    VECTOR_SORT(&symbols, range_compare);

    size_t next = 0;
    VECTOR_FOREACH(gap, &gaps->ranges) {
        uint64_t judged_to = gap->start;
        for (; next < symbols.count && symbols.items[next].start < gap->end; next++) {
            struct range symbol = {symbols.items[next].start,
                                   MIN(symbols.items[next].end, gap->end)};
            if (symbol.start < judged_to)
                continue;
            regions_judge(rows, gap, (struct range){judged_to, symbol.start});
            if (has_prologues(rows->binary, symbol, 1))
                rows_note_frame_pointer(rows, symbol);
            judged_to = symbol.end;
        }
        regions_judge(rows, gap, (struct range){judged_to, gap->end});
    }
}
