#include "indexer/cfi_program.h"

#include <dwarf.h>
#include <sys/ucontext.h>

#include "indexer/arch/arch.h"

#define REMEMBERED_MAX 16
#define HIGH_OPCODE_MASK 0xc0

struct machine {
    const struct cie *cie;
    struct cursor code;
    struct cfi_state state;
    struct cfi_state remembered[REMEMBERED_MAX];
    unsigned remembered_count;
};

/* The rest of a linker's expression for its PLT: + ((ip & 15) >= N) << 3. */
static bool plt_expression_read(struct cursor *expression, struct cfi_state *state) {
    static const uint8_t before[] = {DW_OP_breg0 + ARCH_REGISTER_IP, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t after[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    if (!cursor_accept(expression, before, sizeof(before)))
        return false;
    state->cfa_addend = cursor_u8(expression) - DW_OP_lit0;
    bool known = state->cfa_addend >= 0 && state->cfa_addend < 16 &&
                 cursor_accept(expression, after, sizeof(after));
    state->type = known ? UNWIND_PLT : UNWIND_UNSUPPORTED;
    return true;
}

/* The rest of *(register + offset [+ 8 * index]) [+ addend], as GCC writes it for a realigned
 * stack and OpenSSL for its assembly. */
static void deref_expression_read(struct cursor *expression, struct cfi_state *state) {
    static const uint8_t scaled[] = {0, DW_OP_lit8, DW_OP_mul, DW_OP_plus, DW_OP_deref};
    state->type = UNWIND_DEREF;
    if (!cursor_accept(expression, &(uint8_t){DW_OP_deref}, 1)) {
        state->index_register = (uint8_t)(cursor_u8(expression) - DW_OP_breg0);
        if (state->index_register >= REGISTER_COUNT ||
            !cursor_accept(expression, scaled, sizeof(scaled)))
            state->type = UNWIND_UNSUPPORTED;
    }
    if (cursor_accept(expression, &(uint8_t){DW_OP_plus_uconst}, 1))
        state->cfa_addend = (int64_t)cursor_uleb(expression);
}

static void cfa_register_set(struct cfi_state *state, uint64_t number) {
    state->type = UNWIND_REGISTER;
    state->cfa_register = number;
    state->index_register = REGISTER_NONE;
    state->cfa_addend = 0;
}

static void cfa_expression_read(struct cursor expression, struct cfi_state *state) {
    cfa_register_set(state, (uint8_t)(cursor_u8(&expression) - DW_OP_breg0));
    state->cfa_offset = cursor_sleb(&expression);
    if (cursor_left(&expression) && !plt_expression_read(&expression, state))
        deref_expression_read(&expression, state);
    if (expression.overrun || cursor_left(&expression))
        state->type = UNWIND_UNSUPPORTED;
}

static struct cfi_saved saved_expression_read(struct cursor expression) {
    uint8_t base = cursor_u8(&expression) - DW_OP_breg0;
    int64_t offset = cursor_sleb(&expression);
    if (expression.overrun || cursor_left(&expression) ||
        (base != REGISTER_BP && base != REGISTER_SP))
        return (struct cfi_saved){.place = PLACE_LOST};
    return (struct cfi_saved){.place = base == REGISTER_BP ? PLACE_BP : PLACE_SP, .offset = offset};
}

static enum cfi_column column_of(const struct cie *cie, uint64_t number) {
    if (number == cie->return_register)
        return COLUMN_IP;
    switch (number) {
    case REGISTER_SP:
        return COLUMN_SP;
    case REGISTER_BP:
        return COLUMN_BP;
    case REGISTER_BX:
        return COLUMN_BX;
    default:
        return COLUMN_OTHER;
    }
}

static int64_t data_offset(const struct machine *machine, uint64_t factor) {
    return (int64_t)(factor * (uint64_t)machine->cie->data_alignment);
}

static struct cfi_saved saved_at(const struct machine *machine, uint64_t factor) {
    return (struct cfi_saved){.place = PLACE_CFA, .offset = data_offset(machine, factor)};
}

static struct cursor block_read(struct cursor *code) {
    return cursor_take(code, cursor_uleb(code));
}

/* An instruction that says where a register is saved. */
static struct cfi_saved saved_read(struct machine *machine, uint8_t opcode,
                                   enum cfi_column column) {
    static const struct cfi_saved same = {.place = PLACE_SAME}, lost = {.place = PLACE_LOST};
    struct cursor *code = &machine->code;
    uint64_t operand;
    switch (opcode) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
        return saved_at(machine, cursor_uleb(code));
    case DW_CFA_offset_extended_sf:
        return saved_at(machine, cursor_sleb(code));
    case DW_CFA_GNU_negative_offset_extended:
        return saved_at(machine, -cursor_uleb(code));
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        return machine->cie->initial.saved[column];
    case DW_CFA_undefined:
        return (struct cfi_saved){.place = PLACE_LOST, .undefined = true};
    case DW_CFA_same_value:
        return same;
    case DW_CFA_register:
        operand = cursor_uleb(code);
        if (operand >= REGISTER_COUNT)
            return lost;
        return (struct cfi_saved){.place = PLACE_REGISTER, .offset = (int64_t)operand};
    case DW_CFA_expression:
        return saved_expression_read(block_read(code));
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        /* Go says outright that the caller's stack pointer is the CFA. */
        return cursor_uleb(code) == 0 && column == COLUMN_SP ? same : lost;
    case DW_CFA_val_expression:
        block_read(code);
        return lost;
    default:
        cursor_fail(code);
        return lost;
    }
}

/* An instruction that defines the CFA; false for any other. */
static bool cfa_step(struct machine *machine, uint8_t opcode) {
    struct cursor *code = &machine->code;
    struct cfi_state *state = &machine->state;
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
        opcode == DW_CFA_def_cfa_register)
        cfa_register_set(state, cursor_uleb(code));

    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        state->cfa_offset = (int64_t)cursor_uleb(code);
    else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
        state->cfa_offset = data_offset(machine, cursor_sleb(code));
    else if (opcode == DW_CFA_def_cfa_expression)
        cfa_expression_read(block_read(code), state);
    else
        return opcode == DW_CFA_def_cfa_register;
    return true;
}

/* Run one instruction, and return by how many code units it advances. */
static uint64_t machine_step(struct machine *machine) {
    struct cursor *code = &machine->code;
    uint8_t byte = cursor_u8(code);
    uint8_t opcode = byte & HIGH_OPCODE_MASK ?: byte;
    uint8_t embedded = byte & ~HIGH_OPCODE_MASK;

    switch (opcode) {
    case DW_CFA_advance_loc:
        return embedded;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        return cursor_uint(code, 1U << (opcode - DW_CFA_advance_loc1));
    case DW_CFA_GNU_args_size:
        cursor_uleb(code);
        return 0;
    case DW_CFA_nop:
        return 0;
    case DW_CFA_remember_state:
        if (machine->remembered_count == REMEMBERED_MAX)
            cursor_fail(code);
        else
            machine->remembered[machine->remembered_count++] = machine->state;
        return 0;
    case DW_CFA_restore_state:
        if (machine->remembered_count == 0)
            cursor_fail(code);
        else
            machine->state = machine->remembered[--machine->remembered_count];
        return 0;
    default:
        if (!cfa_step(machine, opcode)) {
            uint64_t number = byte & HIGH_OPCODE_MASK ? embedded : cursor_uleb(code);
            enum cfi_column column = column_of(machine->cie, number);
            machine->state.saved[column] = saved_read(machine, opcode, column);
        }
        return 0;
    }
}

static bool state_is_sigreturn(const struct cie *cie, const struct cfi_state *state) {
    return cie->signal_frame && state->type == UNWIND_DEREF && state->cfa_register == REGISTER_SP &&
           state->cfa_offset == offsetof(ucontext_t, ARCH_UCONTEXT_SP);
}

static struct cfi_saved saved_narrowed(struct cfi_saved saved) {
    return saved.offset == (int16_t)saved.offset ? saved : (struct cfi_saved){.place = PLACE_LOST};
}

static struct unwind_rule state_rule(const struct cie *cie, const struct cfi_state *state) {
    const struct cfi_saved *ip = &state->saved[COLUMN_IP];
    if (ip->undefined)
        return rule_of_type(UNWIND_ROOT);
    if (state_is_sigreturn(cie, state))
        return rule_of_type(UNWIND_SIGNAL);
    if (state->type == UNWIND_UNSUPPORTED || state->cfa_register >= REGISTER_COUNT ||
        state->cfa_offset != (int32_t)state->cfa_offset ||
        state->cfa_addend != (int16_t)state->cfa_addend ||
        state->saved[COLUMN_SP].place != PLACE_SAME || ip->place == PLACE_SAME ||
        ip->place == PLACE_LOST || ip->offset != (int8_t)ip->offset)
        return rule_of_type(UNWIND_UNSUPPORTED);

    struct cfi_saved bp = saved_narrowed(state->saved[COLUMN_BP]);
    struct cfi_saved bx = saved_narrowed(state->saved[COLUMN_BX]);
    return (struct unwind_rule){
        .type = state->type,
        .cfa_register = state->cfa_register,
        .index_register = state->index_register,
        .cfa_offset = (int32_t)state->cfa_offset,
        .cfa_addend = (int16_t)state->cfa_addend,
        .ip_place = ip->place,
        .ip_offset = (int8_t)ip->offset,
        .saved_places = rule_places(bp.place, bx.place),
        .bp_offset = (int16_t)bp.offset,
        .bx_offset = (int16_t)bx.offset,
    };
}

/* Without an initializer, which would clear the remembered states for every function. */
static void machine_start(struct machine *machine, const struct cie *cie, struct cursor code) {
    machine->cie = cie;
    machine->code = code;
    machine->state = cie->initial;
    machine->remembered_count = 0;
}

void cfi_run_cie(struct cie *cie, struct cursor instructions) {
    cie->initial = (struct cfi_state){.type = UNWIND_UNSUPPORTED, .index_register = REGISTER_NONE};
    struct machine machine;
    machine_start(&machine, cie, instructions);
    while (cursor_left(&machine.code))
        machine_step(&machine);
    if (!machine.code.overrun)
        cie->initial = machine.state;
}

void cfi_run_fde(const struct cie *cie, struct cursor instructions, struct range code,
                 struct rows *rows) {
    struct machine machine;
    machine_start(&machine, cie, instructions);
    rows_begin(rows, code.start, code.end);
    for (uint64_t address = code.start; address < code.end;) {
        uint64_t advance = 0;
        while (!advance && cursor_left(&machine.code))
            advance = machine_step(&machine) * cie->code_alignment;
        struct unwind_rule rule = machine.code.overrun ? rule_of_type(UNWIND_UNSUPPORTED)
                                                       : state_rule(cie, &machine.state);
        rows_add(rows, address, &rule);
        if (!advance || advance > code.end - address)
            break;
        address += advance;
    }
    rows_end(rows);
}
