#include "indexer/gaps.h"

bool binary_may_hold_libc(const struct binary *binary) {
    GElf_Phdr dynamic;
    if (binary->size < SMALL_FILE_BYTES || !binary_program_header(binary, PT_DYNAMIC, &dynamic))
        return true;
    struct cursor entries = binary_bytes_at(binary, dynamic.p_vaddr);
    for (uint64_t tag; (tag = cursor_u64(&entries)) != DT_NULL; cursor_u64(&entries))
        if (tag == DT_NEEDED)
            return false;
    return true;
}

static void gaps_add(range_list *gaps, const struct rows *rows, struct range code,
                     bool skips_padding) {
    const struct region *region = rows_region_from(rows, code.start);
    const struct region *last = region ? &rows->regions.items[rows->committed_count - 1] : NULL;
    for (uint64_t start = code.start; start < code.end;) {
        uint64_t end = region ? MIN(region->start, code.end) : code.end;
        uint64_t alignment = MIN(end & -end, FUNCTION_ALIGNMENT_MAX);
        if (start < end && !(skips_padding && end - start < alignment))
            VECTOR_PUSH(gaps, (struct range){start, end});
        if (!region)
            return;
        start = region->end;
        region = region < last ? region + 1 : NULL;
    }
}

range_list gaps_find(const struct rows *rows) {
    const struct binary *binary = rows->binary;
    AUTO_VECTOR range_list code = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
            VECTOR_PUSH(&code, (struct range){header.sh_addr, header.sh_addr + header.sh_size});
    /* Segments are the second choice, since they often hold constants too. */
    if (!code.count)
        VECTOR_FOREACH(segment, &binary->segments)
            VECTOR_PUSH(&code,
                        (struct range){segment->p_vaddr, segment->p_vaddr + segment->p_filesz});
    VECTOR_SORT(&code, range_compare);

    range_list gaps = {0};
    /* A gap with the size and alignment of padding is assumed to be padding, and is not read. */
    bool skips_padding = !binary_may_hold_libc(binary) && !rows->has_short_assembly;
    uint64_t done_to = 0;
    VECTOR_FOREACH(range, &code) {
        struct cursor bytes = binary_bytes_at(binary, range->start);
        if (range->start < done_to || !binary_code_segment(binary, range->start) ||
            range->end - range->start > cursor_left(&bytes))
            continue;
        gaps_add(&gaps, rows, *range, skips_padding);
        done_to = range->end;
    }
    return gaps;
}

const struct range *gaps_at(const range_list *gaps, uint64_t address) {
    const struct range *ranges = gaps->items;
    size_t first = FIRST_WHERE(i, gaps->count, ranges[i].end > address);
    return first < gaps->count && ranges[first].start <= address ? &ranges[first] : NULL;
}
