/* Our unwind rows against libdw's reading of the same files, and rows found by following
 * instructions against what the compiler said of them. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>

#include "indexer/arch/x86/passes.h"
#include "indexer/cfi.h"
#include "indexer/symtab.h"
#include "unit.h"

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"
#define REGISTER_IP 16

static struct binary *binary_load(const char *path) {
    struct binary *binary = NULL;
    assert_int_equal(binary_open(open(path, O_RDONLY), &binary), 0);
    return binary;
}

/* Reads the table as the kernel's walker does, by bpf/abi/unwind_table.h alone. */
static struct unwind_rule table_rule(const struct buffer *table, const struct unwind_layout *layout,
                                     uint64_t offset) {
    const uint32_t *words = (const uint32_t *)table->bytes;
    const struct unwind_row *rows = (const void *)(words + unwind_rows_word(layout));
    const struct unwind_rule *rules = (const void *)(words + unwind_rules_word(layout));
    uint64_t page = (offset >> UNWIND_PAGE_SHIFT) - layout->first_page;
    if (page >= layout->page_count)
        return rule_of_type(UNWIND_NONE);
    uint32_t after = words[page];
    while (after < words[page + 1] && rows[after].page_offset <= offset % (1 << UNWIND_PAGE_SHIFT))
        after++;
    return after ? rules[rows[after - 1].rule] : rule_of_type(UNWIND_NONE);
}

/* Both sides are evaluated on one made-up machine, whose registers and words all differ. */
static uint64_t register_value(uint64_t number, uint64_t ip) {
    return number == REGISTER_IP ? ip : (number + 1) << 40;
}

static uint64_t memory_value(uint64_t address) {
    return address * 0x9e3779b97f4a7c15 + 1;
}

static uint64_t operator_apply(uint8_t atom, uint64_t a, uint64_t b) {
    switch (atom) {
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_and:
        return a & b;
    case DW_OP_shl:
        return a << b;
    case DW_OP_ge:
        return a >= b;
    default:
        fail_msg("operator %#x", atom);
        return 0;
    }
}

/* With `cfa` 0 this is the CFA's own expression; otherwise it says where a register is. */
static uint64_t expression_value(const Dwarf_Op *ops, size_t count, uint64_t ip, uint64_t cfa) {
    uint64_t stack[16] = {0}, *top = stack;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
            *++top = register_value(op->atom - DW_OP_breg0, ip) + op->number;
        else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
            *++top = op->atom - DW_OP_lit0;
        else if (op->atom == DW_OP_bregx)
            *++top = register_value(op->number, ip) + op->number2;
        else if (op->atom == DW_OP_regx)
            return register_value(op->number, ip);
        else if (op->atom == DW_OP_stack_value)
            return *top;
        else if (op->atom == DW_OP_call_frame_cfa)
            *++top = cfa;
        else if (op->atom == DW_OP_plus_uconst)
            *top += op->number;
        else if (op->atom == DW_OP_deref)
            *top = memory_value(*top);
        else if (top-- > stack)
            *top = operator_apply(op->atom, top[0], top[1]);
    }
    return cfa ? memory_value(*top) : *top;
}

static uint64_t rule_cfa(const struct unwind_rule *rule, uint64_t ip) {
    uint64_t cfa = register_value(rule->cfa_register, ip) + rule->cfa_offset;
    if (rule->type == UNWIND_PLT)
        return cfa + ((int)(ip & 15) >= rule->cfa_addend ? 8 : 0);
    if (rule->type != UNWIND_DEREF)
        return cfa;
    if (rule->index_register != REGISTER_NONE)
        cfa += 8 * register_value(rule->index_register, ip);
    return memory_value(cfa) + rule->cfa_addend;
}

static uint64_t place_value(unsigned place, int offset, unsigned number, uint64_t cfa) {
    const uint64_t values[] = {
        [PLACE_SAME] = register_value(number, 0),
        [PLACE_CFA] = memory_value(cfa + offset),
        [PLACE_BP] = memory_value(register_value(REGISTER_BP, 0) + offset),
        [PLACE_SP] = memory_value(register_value(REGISTER_SP, 0) + offset),
        [PLACE_REGISTER] = register_value(offset, 0),
        [PLACE_LOST] = 0,
    };
    return values[place];
}

/* 0 if it is undefined. */
static uint64_t libdw_value(Dwarf_Frame *frame, int number, uint64_t ip, uint64_t cfa) {
    Dwarf_Op storage[3], *ops;
    size_t count;
    assert_int_equal(dwarf_frame_register(frame, number, storage, &ops, &count), 0);
    if (count)
        return expression_value(ops, count, ip, cfa);
    /* libdw 0.188 takes an rbx that is not mentioned for undefined. */
    return !ops || number == REGISTER_BX ? register_value(number, ip) : 0;
}

static void rule_check(const struct unwind_rule *rule, Dwarf_Frame *frame, uint64_t ip) {
    bool is_signal;
    int ip_register = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    assert_int_equal(rule->type == UNWIND_SIGNAL, is_signal);
    assert_int_not_equal(rule->type, UNWIND_NONE);
    if (is_signal || rule->type == UNWIND_UNSUPPORTED)
        return;

    Dwarf_Op *ops;
    size_t count;
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    uint64_t cfa = expression_value(ops, count, ip, 0);
    uint64_t caller_ip = libdw_value(frame, ip_register, ip, cfa);
    assert_int_equal(rule->type == UNWIND_ROOT, caller_ip == 0);
    if (rule->type == UNWIND_ROOT)
        return;
    if (rule_cfa(rule, ip) != cfa ||
        place_value(rule->ip_place, rule->ip_offset, REGISTER_IP, cfa) != caller_ip ||
        place_value(rule->saved_places & 15, rule->bp_offset, REGISTER_BP, cfa) !=
            libdw_value(frame, REGISTER_BP, ip, cfa) ||
        place_value(rule->saved_places >> 4, rule->bx_offset, REGISTER_BX, cfa) !=
            libdw_value(frame, REGISTER_BX, ip, cfa))
        fail_msg("the rule at %#" PRIx64 " is not libdw's", ip);
}

/* At the first and the last byte of each of libdw's rows, and in every gap. Counts rows by type. */
static void rows_check(const char *path, size_t counts[UNWIND_UNSUPPORTED + 1]) {
    AUTO(binary) *binary = binary_load(path);
    AUTO(rows) *rows = rows_new(binary);
    cfi_read_eh_frame(rows, binary);
    AUTO_BUFFER table = {0};
    struct unwind_layout layout = rows_write(rows, &table);

    Dwarf_CFI *cfi = dwarf_getcfi_elf(binary->elf);
    const GElf_Phdr *code = binary_code_segment(binary, binary_section(binary, ".text").address);
    uint64_t to_offset = code->p_offset - code->p_vaddr;
    for (uint64_t ip = code->p_vaddr, end; ip < code->p_vaddr + code->p_filesz; ip = end) {
        AUTO_FREE Dwarf_Frame *frame = NULL;
        struct unwind_rule rule = table_rule(&table, &layout, ip + to_offset);
        end = ip + 1;
        if (dwarf_cfi_addrframe(cfi, ip, &frame) != 0) {
            assert_int_equal(rule.type, UNWIND_NONE);
            continue;
        }
        counts[rule.type]++;
        if (rule.type != UNWIND_PLT)
            dwarf_frame_info(frame, NULL, &end, NULL);
        rule_check(&rule, frame, ip);
        rule = table_rule(&table, &layout, end - 1 + to_offset);
        rule_check(&rule, frame, end - 1);
    }
    dwarf_cfi_end(cfi);
    print_message("%s: %zu plain rows, %zu through memory, %zu unsupported\n", path,
                  counts[UNWIND_REGISTER], counts[UNWIND_DEREF], counts[UNWIND_UNSUPPORTED]);
}

TEST(test_every_row_of_libc_is_libdws) {
    size_t counts[UNWIND_UNSUPPORTED + 1] = {0};
    rows_check(LIBRARIES "libc.so.6", counts);
    assert_true(counts[UNWIND_REGISTER] > 20000);
    assert_true(counts[UNWIND_PLT] && counts[UNWIND_ROOT] && counts[UNWIND_SIGNAL]);
    /* The last instructions of longjmp and setcontext, where rsp is in another register. */
    assert_in_range(counts[UNWIND_UNSUPPORTED], 0, 10);
}

TEST(test_every_row_of_libstdcxx_is_libdws) {
    size_t counts[UNWIND_UNSUPPORTED + 1] = {0};
    rows_check(LIBRARIES "libstdc++.so.6", counts);
    assert_true(counts[UNWIND_REGISTER] > 20000);
    assert_int_equal(counts[UNWIND_UNSUPPORTED], 0);
}

TEST(test_every_row_of_openssls_assembly_is_libdws) {
    size_t counts[UNWIND_UNSUPPORTED + 1] = {0};
    rows_check(LIBRARIES "libcrypto.so.3", counts);
    assert_true(counts[UNWIND_DEREF] > 50);
    assert_int_equal(counts[UNWIND_UNSUPPORTED], 0);
}

struct agreement {
    size_t instructions, found, wrong;
};

static void rules_compare(const struct unwind_rule *compilers, const struct unwind_rule *found,
                          struct agreement *agreement) {
    agreement->instructions++;
    if (!found || found->type == UNWIND_NONE)
        return;
    agreement->found++;
    /* A frame with a frame pointer can be described by either register. */
    if (found->type == UNWIND_REGISTER && found->cfa_register != compilers->cfa_register &&
        (compilers->saved_places & 15) == PLACE_CFA && compilers->bp_offset == -16)
        return;
    agreement->wrong +=
        found->type != compilers->type || found->cfa_register != compilers->cfa_register ||
        found->cfa_offset != compilers->cfa_offset ||
        ((found->saved_places & 15) == PLACE_CFA && (compilers->saved_places & 15) == PLACE_CFA &&
         found->bp_offset != compilers->bp_offset);
}

/* NULL if no row covers the address. */
static const struct unwind_rule *rows_rule_at(const struct rows *rows, uint64_t address) {
    const struct region *region = rows_region_from(rows, address);
    if (!region || address < region->start)
        return NULL;
    const struct region_row *row = &rows->rows.items[region->first_row];
    size_t after = FIRST_WHERE(i, region->row_count, row[i].offset > address - region->start);
    return after ? &rows->rules.items[row[after - 1].rule] : NULL;
}

static struct agreement flow_check(const char *path) {
    AUTO(binary) *binary = binary_load(path);
    AUTO(rows) *compilers = rows_new(binary);
    cfi_read_eh_frame(compilers, binary);
    AUTO(rows) *found = rows_new(binary);
    AUTO_VECTOR struct functions functions = {0};
    symtab_read_functions(&functions, binary);
    flow_read(found, &functions, 0);

    struct agreement agreement = {0};
    VECTOR_FOREACH(region, &compilers->regions) {
        struct x86_instruction instruction;
        for (uint64_t ip = region->start;
             ip < region->end && x86_decode(binary_bytes_at(binary, ip), &instruction);
             ip += instruction.length) {
            const struct unwind_rule *rule = rows_rule_at(compilers, ip);
            if (instruction.effect != X86_PADDING && rule->type == UNWIND_REGISTER)
                rules_compare(rule, rows_rule_at(found, ip), &agreement);
        }
    }
    print_message("%s: rows for %zu of %zu instructions, %zu unlike the compiler's\n", path,
                  agreement.found, agreement.instructions, agreement.wrong);
    return agreement;
}

TEST(test_rows_from_instructions_are_the_compilers) {
    static const char *const paths[] = {"/usr/bin/bash", "/usr/bin/perl", "/usr/bin/python3",
                                        LIBRARIES "libzstd.so.1"};
    for (size_t i = 0; i < LENGTH(paths); i++) {
        struct agreement agreement = flow_check(paths[i]);
        assert_true(agreement.found > agreement.instructions * 97 / 100);
        /* Code after a call that never returns can be mistaken for that call's continuation. */
        assert_true(agreement.wrong < agreement.found / 2500);
    }
}

/* Its kernels for twenty processors have no unwind information, and most realign their stacks. */
TEST(test_every_instruction_of_openblass_assembly_has_a_caller) {
    AUTO(binary) *binary = binary_load(LIBRARIES "openblas-pthread/libopenblas.so.0");
    AUTO(rows) *rows = rows_new(binary);
    cfi_read_eh_frame(rows, binary);
    AUTO_VECTOR range_list gaps = gaps_find(rows);
    AUTO_VECTOR struct functions functions = {0};
    symtab_read_functions(&functions, binary);
    flow_read(rows, &functions, 0);

    size_t realigned = 0;
    VECTOR_FOREACH(function, &functions.all) {
        struct x86_instruction instruction;
        for (uint64_t ip = function->start; ip < function->end && gaps_at(&gaps, ip);
             ip += instruction.length) {
            assert_true(x86_decode(binary_bytes_at(binary, ip), &instruction));
            const struct unwind_rule *rule = rows_rule_at(rows, ip);
            if (instruction.effect == X86_PADDING)
                continue;
            if (!rule || !rule_finds_caller(rule))
                fail_msg("no rule in %s at %#" PRIx64, function->name, ip);
            realigned += rule && rule->cfa_register != REGISTER_SP;
        }
    }
    assert_true(realigned > 100000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_row_of_libc_is_libdws),
        cmocka_unit_test(test_every_row_of_libstdcxx_is_libdws),
        cmocka_unit_test(test_every_row_of_openssls_assembly_is_libdws),
        cmocka_unit_test(test_rows_from_instructions_are_the_compilers),
        cmocka_unit_test(test_every_instruction_of_openblass_assembly_has_a_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
