/* The entries of .eh_frame (Linux Standard Base, "Exception Frames") and of .debug_frame (DWARF 5,
 * section 6.4.1), which differ in how an FDE finds its CIE and how addresses are written. */
#include "indexer/cfi.h"

#include <dwarf.h>

#include "indexer/cfi_program.h"

#define ENCODING_FORMAT_MASK 0x0f
#define ENCODING_BASE_MASK 0x70

struct reader {
    struct section section;
    bool is_eh_frame;
    VECTOR(struct cie) cies;
    struct table cie_numbers; /* by offset: from 1, or CIE_DAMAGED */
};

#define CIE_DAMAGED UINT64_MAX

struct entry {
    struct cursor body; /* after the id */
    bool is_cie;
    uint64_t cie_offset;
};

static uint64_t pointer_read(const struct section *section, struct cursor *cursor,
                             uint8_t encoding) {
    uint64_t base = 0;
    if ((encoding & ENCODING_BASE_MASK) == DW_EH_PE_pcrel)
        base = section->address + (cursor->at - section->bytes.at);
    else if (encoding & ENCODING_BASE_MASK)
        cursor_fail(cursor);

    switch (encoding & ENCODING_FORMAT_MASK) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return base + cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return base + (int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata2:
        return base + cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return base + (int16_t)cursor_u16(cursor);
    case DW_EH_PE_uleb128:
        return base + cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return base + cursor_sleb(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

/* A terminator comes back with a body that has overrun. */
static struct entry entry_read(const struct reader *reader, struct cursor *cursor) {
    uint64_t length = cursor_u32(cursor);
    bool wide = length == UINT32_MAX;
    struct entry entry = {.body = cursor_take(cursor, wide ? cursor_u64(cursor) : length)};
    if (!cursor_left(&entry.body)) {
        cursor_fail(&entry.body);
        return entry;
    }

    if (reader->is_eh_frame) {
        uint64_t here = entry.body.at - reader->section.bytes.at;
        uint32_t distance = cursor_u32(&entry.body);
        entry.is_cie = distance == 0;
        entry.cie_offset = here - distance;
    } else {
        entry.cie_offset = cursor_uint(&entry.body, wide ? 8 : 4);
        entry.is_cie = entry.cie_offset == (wide ? UINT64_MAX : UINT32_MAX);
    }
    return entry;
}

static bool augmentation_read(const struct reader *reader, const char *letters, struct cursor data,
                              struct cie *cie) {
    for (; *letters; letters++) {
        switch (*letters) {
        case 'R':
            cie->pointer_encoding = cursor_u8(&data);
            break;
        case 'S':
            cie->signal_frame = true;
            break;
        case 'L': /* how the language's own data is referred to */
            cursor_u8(&data);
            break;
        case 'P': /* the personality routine */
            pointer_read(&reader->section, &data, cursor_u8(&data) & ENCODING_FORMAT_MASK);
            break;
        default:
            return false;
        }
    }
    return !data.overrun;
}

static bool cie_read(const struct reader *reader, uint64_t offset, struct cie *cie) {
    struct cursor cursor = reader->section.bytes;
    cursor_bytes(&cursor, offset);
    struct entry entry = entry_read(reader, &cursor);
    struct cursor *body = &entry.body;

    uint8_t version = cursor_u8(body);
    const char *augmentation = cursor_string(body);
    if (version >= 4)
        cursor_u16(body); /* the sizes of an address and of a segment selector */
    cie->code_alignment = cursor_uleb(body);
    cie->data_alignment = cursor_sleb(body);
    cie->return_register = version == 1 ? cursor_u8(body) : cursor_uleb(body);

    cie->has_augmentation_data = *augmentation == 'z';
    if (cie->has_augmentation_data) {
        if (!augmentation_read(reader, augmentation + 1, cursor_take(body, cursor_uleb(body)), cie))
            return false;
    } else if (*augmentation) {
        cie->signal_frame = strcmp(augmentation, "S") == 0;
        if (!cie->signal_frame)
            return false;
    }
    if (!entry.is_cie || body->overrun)
        return false;
    cfi_run_cie(cie, *body);
    return true;
}

static const struct cie *cie_find(struct reader *reader, uint64_t offset) {
    uint64_t number = table_number(&reader->cie_numbers, offset);
    if (!number) {
        struct cie cie = {.pointer_encoding = DW_EH_PE_absptr};
        number = CIE_DAMAGED;
        if (cie_read(reader, offset, &cie)) {
            VECTOR_PUSH(&reader->cies, cie);
            number = reader->cies.count;
        }
        table_insert(&reader->cie_numbers, offset)->number = number;
    }
    return number <= reader->cies.count ? &reader->cies.items[number - 1] : NULL;
}

static void fde_read(struct reader *reader, struct entry *entry, struct rows *rows) {
    const struct cie *cie = cie_find(reader, entry->cie_offset);
    if (!cie)
        return;
    struct cursor *body = &entry->body;
    uint64_t start = pointer_read(&reader->section, body, cie->pointer_encoding);
    uint64_t size =
        pointer_read(&reader->section, body, cie->pointer_encoding & ENCODING_FORMAT_MASK);
    if (cie->has_augmentation_data)
        cursor_bytes(body, cursor_uleb(body));
    /* The linker leaves the entries of functions that it discarded at address 0. */
    if (!body->overrun && start != 0)
        cfi_run_fde(cie, *body, (struct range){start, start + size}, rows);
}

static void section_read(struct rows *rows, struct section section, bool is_eh_frame) {
    struct reader reader = {.section = section, .is_eh_frame = is_eh_frame};
    for (struct cursor cursor = section.bytes; cursor_left(&cursor);) {
        struct entry entry = entry_read(&reader, &cursor);
        /* Without a section header, only the terminator tells where the entries end. */
        if (entry.body.overrun && !section.handle)
            break;
        if (!entry.body.overrun && !entry.is_cie)
            fde_read(&reader, &entry, rows);
    }
    rows_commit(rows);
    free(reader.cies.items);
    table_clear(&reader.cie_numbers);
}

/* Where the section headers were stripped, .eh_frame_hdr still points at the entries. */
static struct section eh_frame_from_header(const struct binary *binary) {
    GElf_Phdr segment;
    if (!binary_program_header(binary, PT_GNU_EH_FRAME, &segment))
        return (struct section){0};
    struct section header = {segment.p_vaddr, binary_bytes_at(binary, segment.p_vaddr), NULL};
    struct cursor cursor = header.bytes;
    uint8_t version = cursor_u8(&cursor);
    uint8_t encoding = cursor_u8(&cursor);
    cursor_u16(&cursor); /* the encodings of the search table */
    uint64_t address = pointer_read(&header, &cursor, encoding);
    if (version != 1 || cursor.overrun)
        return (struct section){0};
    return (struct section){address, binary_bytes_at(binary, address), NULL};
}

void cfi_read_eh_frame(struct rows *rows, const struct binary *binary) {
    struct section section = binary_section(binary, ".eh_frame");
    section_read(rows, section.handle ? section : eh_frame_from_header(binary), true);
}

void cfi_read_debug_frame(struct rows *rows, const struct binary *dwarf_file) {
    section_read(rows, binary_section(dwarf_file, ".debug_frame"), false);
}
