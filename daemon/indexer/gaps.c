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

static void gaps_add(struct gaps *gaps, const struct rows *rows, struct range code,
                     bool skips_padding) {
    const struct piece *piece = rows_piece_from(rows, code.start);
    const struct piece *last = piece ? &rows->pieces.items[rows->settled_count - 1] : NULL;
    for (uint64_t start = code.start; start < code.end;) {
        uint64_t end = piece ? MIN(piece->start, code.end) : code.end;
        uint64_t alignment = MIN(end & -end, FUNCTION_ALIGNMENT_MAX);
        if (start < end && !(skips_padding && end - start < alignment))
            VECTOR_PUSH(&gaps->ranges, (struct range){start, end});
        if (!piece)
            return;
        start = piece->end;
        piece = piece < last ? piece + 1 : NULL;
    }
}

struct gaps gaps_find(const struct rows *rows) {
    const struct binary *binary = rows->binary;
    AUTO_VECTOR VECTOR(struct range) code = {0};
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

    struct gaps gaps = {0};
    /* What has the size and place of padding is taken for that, without a look. */
    bool skips_padding = !binary_may_hold_libc(binary);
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

const struct range *gaps_at(const struct gaps *gaps, uint64_t address) {
    size_t low = 0, high = gaps->ranges.count;
    while (low < high) {
        const struct range *gap = &gaps->ranges.items[(low + high) / 2];
        if (address < gap->start)
            high = (low + high) / 2;
        else if (address >= gap->end)
            low = (low + high) / 2 + 1;
        else
            return gap;
    }
    return NULL;
}

void gaps_read_sigreturns(struct rows *rows) {
    /* mov $SYS_rt_sigreturn, %rax or %eax; syscall */
    static const struct {
        uint8_t bytes[9];
        size_t size;
    } forms[] = {
        {{0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, 9},
        {{0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05}, 7},
    };
    const struct unwind_rule rule = rule_of_type(UNWIND_SIGNAL);
    AUTO_VECTOR struct gaps gaps = gaps_find(rows);
    VECTOR_FOREACH(gap, &gaps.ranges) {
        const uint8_t *bytes = binary_bytes_at(rows->binary, gap->start).at;
        for (size_t i = 0; i < LENGTH(forms) && bytes; i++) {
            const uint8_t *found =
                memmem(bytes, gap->end - gap->start, forms[i].bytes, forms[i].size);
            if (!found)
                continue;
            /* Nothing calls it, yet as a return address it is looked up one byte earlier. */
            uint64_t start = gap->start + (found - bytes);
            struct range range = {MAX(start - 1, gap->start), start + forms[i].size};
            rows_add_piece(rows, range, &rule);
        }
    }
    rows_settle(rows);
}
