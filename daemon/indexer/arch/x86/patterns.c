/* The functions of arch.h. Most recognise a short sequence of instructions. */
#include "indexer/arch/arch.h"
#include "indexer/arch/x86/passes.h"

#define PROLOGUE_BYTES 64
/* In a large file, shorter functions are not checked: that would read all of the file. */
#define CHECKED_BYTES_MIN 256

/* Old linkers give libraries an entry point that is merely the start of their code. */
static bool entry_point_is_real(const struct binary *binary) {
    GElf_Phdr interpreter;
    if (binary->header.e_type == ET_EXEC || binary_program_header(binary, PT_INTERP, &interpreter))
        return true;
    /* A loader starts by clearing rbp or by handing on the stack's address. */
    struct cursor code = binary_bytes_at(binary, binary->header.e_entry);
    struct x86_instruction first;
    for (int i = 0; i < 2 && x86_decode(code, &first); i++) {
        if ((first.effect == X86_ZERO && first.destination == X86_BP) ||
            (first.effect == X86_COPY && first.source == X86_SP && first.destination > X86_BP))
            return true;
        if (first.effect != X86_OTHER)
            break;
        cursor_bytes(&code, first.length);
    }
    return false;
}

bool arch_region_omits_frame(const struct rows *rows, const struct region *region) {
    const struct unwind_rule at_entry = rule_from_register(REGISTER_SP, 8);
    const struct unwind_rule *rule = &rows->rules.items[rows->rows.items[region->first_row].rule];
    uint64_t size = region->end - region->start;
    if (region->row_count > 1 || memcmp(rule, &at_entry, sizeof(at_entry)) != 0 ||
        (size < CHECKED_BYTES_MIN && rows->binary->size >= SMALL_FILE_BYTES))
        return false;
    struct cursor code = binary_bytes_at(rows->binary, region->start);
    code = cursor_take(&code, MIN(size, PROLOGUE_BYTES));
    for (struct x86_instruction next; x86_decode(code, &next); cursor_bytes(&code, next.length)) {
        if (next.effect == X86_PUSH)
            return true;
        if (next.destination == X86_SP) /* by sub or and, not to another stack */
            return next.effect == X86_OTHER || (next.source == X86_SP && next.amount < 0);
        if (next.effect == X86_JUMP || next.effect == X86_RETURN || next.effect == X86_TRAP)
            break;
    }
    return false;
}

void arch_read_sigreturns(struct rows *rows) {
    /* mov $SYS_rt_sigreturn, %rax or %eax; syscall */
    static const struct {
        uint8_t bytes[9];
        size_t size;
    } forms[] = {
        {{0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, 9},
        {{0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05}, 7},
    };
    const struct unwind_rule rule = rule_of_type(UNWIND_SIGNAL);
    AUTO_VECTOR range_list gaps = gaps_find(rows);
    VECTOR_FOREACH(gap, &gaps) {
        const uint8_t *bytes = binary_bytes_at(rows->binary, gap->start).at;
        for (size_t i = 0; i < LENGTH(forms) && bytes; i++) {
            const uint8_t *found =
                memmem(bytes, gap->end - gap->start, forms[i].bytes, forms[i].size);
            if (!found)
                continue;
            /* Nothing calls it, yet as a return address it is looked up one byte earlier. */
            uint64_t start = gap->start + (found - bytes);
            uint64_t before = MAX(start - 1, gap->start);
            rows_begin(rows, before, start + forms[i].size);
            rows_add(rows, before, &rule);
            rows_end(rows);
        }
    }
    rows_commit(rows);
}

void arch_derive_rows(struct rows *rows, const struct functions *functions) {
    uint64_t entry_point = entry_point_is_real(rows->binary) ? rows->binary->header.e_entry : 0;
    const struct unwind_rule root = rule_of_type(UNWIND_ROOT);
    rows_override(rows, entry_point, &root);
    AUTO_VECTOR range_list gaps = gaps_find(rows);
    fibers_find(rows, &gaps);
    frame_pointers_find(rows, &gaps, functions);
    flow_read(rows, functions, entry_point);
}

/* Linkers lay stubs out in many ways, but each is 8 or 16 bytes that hold a jmp *slot(%rip). */
void arch_read_stubs(struct functions *functions, struct section section,
                     const struct table *slots) {
    static const uint8_t jump[] = {0xff, 0x25};
    uint64_t section_end = section.address + cursor_left(&section.bytes);
    size_t first = functions->all.count;
    for (struct cursor cursor = section.bytes; cursor_left(&cursor);) {
        const uint8_t *found = memmem(cursor.at, cursor_left(&cursor), jump, sizeof(jump));
        if (!found)
            break;
        cursor.at = found + sizeof(jump);
        uint64_t address = section.address + (found - section.bytes.at);
        struct cursor operand = cursor;
        const char *name = table_pointer(slots, address + 6 + (int32_t)cursor_u32(&operand));
        if (!name)
            continue;
        cursor = operand;

        /* A jump in the second half of 16 bytes is its own stub only if it starts that half. */
        uint64_t start = address & ~(address % 8 == 0 ? UINT64_C(7) : UINT64_C(15));
        if (functions->all.count > first) {
            struct function *previous = &functions->all.items[functions->all.count - 1];
            previous->end = MIN(previous->end, MAX(start, previous->start));
        }
        functions_add(functions,
                      (struct function){start, MIN(start + 16, section_end), name, ORIGIN_STUB});
    }
}

size_t arch_data_references(const struct binary *binary, struct range code, uint64_t *addresses,
                            size_t most) {
    size_t count = 0;
    struct x86_instruction instruction;
    for (uint64_t address = code.start;
         address < code.end && count < most &&
         x86_decode(binary_bytes_at(binary, address), &instruction);) {
        address += instruction.length;
        if (instruction.data)
            addresses[count++] = address + instruction.data;
    }
    return count;
}

/* From Go 1.21 on, that instruction is the push that made the frame. */
uint64_t arch_go_frame_pointer_saved(const struct binary *binary, uint64_t address, int32_t depth) {
    struct x86_instruction instruction;
    if (depth == 8 && x86_decode(binary_bytes_at(binary, address - 1), &instruction) &&
        instruction.effect == X86_PUSH && instruction.source == X86_BP)
        return address;
    if (x86_decode(binary_bytes_at(binary, address), &instruction) &&
        instruction.effect == X86_STORE && instruction.source == X86_BP &&
        instruction.amount == depth - 8)
        return address + instruction.length;
    return 0;
}

uint64_t arch_go_stack_switched(const struct binary *binary, struct range code) {
    struct x86_instruction instruction;
    for (uint64_t address = code.start;
         address < code.end && x86_decode(binary_bytes_at(binary, address), &instruction);) {
        address += instruction.length;
        if (instruction.destination == X86_SP &&
            (instruction.effect != X86_COPY || instruction.source != X86_SP))
            return address;
    }
    return code.end;
}
