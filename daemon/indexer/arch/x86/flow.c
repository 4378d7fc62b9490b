/* Abstract interpretation of the stack pointer, along the control flow.
 *
 * A trace starts from an address and a frame, and follows every jump and branch up to the next
 * calls. It is kept only if it is consistent: paths that meet agree on the frame, and returns find
 * the return address on top. In order of trust, traces start at
 *
 *   the entry point, symbols, code after int3 padding and the targets of calls, which are entries
 *     of functions;
 *   the instruction after a call, which is a guess, since the callee may never return;
 *   whatever is left: a case of the last switch, more of a function with a frame pointer, or else a
 *     function reached through a pointer.
 *
 * The last kind is tentative, as is the second if it calls with the stack unaligned. A tentative
 * trace is kept only if a return, an aligned call or a join with an earlier trace confirms it, and
 * goes on past its calls and indirect jumps to find one. */
#include <xxhash.h>

#include "indexer/arch/x86/frame.h"
#include "indexer/arch/x86/passes.h"

#define SPAN_BYTES_MAX (256 * MIB)
#define STEPS_PER_BYTE 4
#define STACK_ALIGNMENT 16
#define FUNCTION_ALIGNMENT 16
#define PADDING_TRAPS 5 /* a shorter run may be inside a function */
#define TRAMPOLINE_INSTRUCTIONS_MAX 4

/* Each byte of code has a mark: the number of the rule before its instruction, and these. */
#define MARK_INSTRUCTION 0x8000
#define MARK_FUNCTION 0x4000
#define MARK_SWITCH 0x2000
#define MARK_RULE 0x1fff

enum trust {
    TRUST_ENTRY,
    TRUST_AFTER_CALL,
    TRUST_GUESS,
    TRUST_POINTER_GUESS, /* that there is a frame pointer: only a use of it confirms that */
};

struct start {
    uint64_t address;
    struct frame frame;
};

struct flow {
    const struct binary *binary;
    range_list gaps;
    uint64_t base; /* the address of the first mark */
    uint16_t *marks;
    VECTOR(struct unwind_rule) rules; /* from 1 */
    struct table rule_numbers;
    uint16_t last_rule;
    VECTOR(struct frame) switches; /* the frames of indirect jumps, from 1 */
    struct table switch_numbers;   /* by the address of a MARK_SWITCH */
    VECTOR(struct start) entries, after_calls;
    struct table known_entries, noreturn;
    int64_t steps_left;

    /* The trace under way. */
    enum trust trust;
    int32_t start_depth;
    bool tentative, misaligned, confirmed;
    VECTOR(struct start) branches;
    VECTOR(struct start) continuations; /* what follows its calls and indirect jumps */
    range_list marked;
};

static uint16_t *mark_at(const struct flow *flow, uint64_t address) {
    return &flow->marks[address - flow->base];
}

static const struct unwind_rule *mark_rule(const struct flow *flow, uint16_t mark) {
    return &flow->rules.items[(mark & MARK_RULE) - 1];
}

static bool instruction_at(const struct flow *flow, uint64_t address, const struct range *gap,
                           struct x86_instruction *ret) {
    return x86_decode(binary_bytes_in(flow->binary, (struct range){address, gap->end}), ret);
}

/* 0 if there are too many kinds of frame. */
static uint16_t rule_number(struct flow *flow, const struct unwind_rule *rule) {
    if (flow->last_rule && memcmp(rule, mark_rule(flow, flow->last_rule), sizeof(*rule)) == 0)
        return flow->last_rule;
    uint64_t key = XXH3_64bits(rule, sizeof(*rule));
    uint16_t number = table_number(&flow->rule_numbers, key);
    if (!number && flow->rules.count < MARK_RULE) {
        VECTOR_PUSH(&flow->rules, *rule);
        number = table_insert(&flow->rule_numbers, key)->number = flow->rules.count;
    }
    return flow->last_rule = number;
}

/* False if the instruction overlaps another, or its rule gets no number. */
static bool instruction_mark(struct flow *flow, uint64_t address, unsigned length,
                             const struct frame *frame) {
    struct unwind_rule rule = frame_rule(frame);
    uint16_t number = rule_number(flow, &rule);
    if (!number)
        return false;

    uint16_t *marks = mark_at(flow, address);
    for (unsigned i = 0; i < length; i++)
        if (marks[i])
            return false;
    for (unsigned i = 0; i < length; i++)
        marks[i] = number | (i ? 0 : MARK_INSTRUCTION);
    VECTOR_PUSH(&flow->marked, (struct range){address, address + length});
    return true;
}

static void trace_switch(struct flow *flow, const struct start *after) {
    *mark_at(flow, after->address - 1) |= MARK_SWITCH;
    VECTOR_PUSH(&flow->switches, after->frame);
    table_insert(&flow->switch_numbers, after->address - 1)->number = flow->switches.count;
    VECTOR_PUSH(&flow->continuations, *after);
}

static void trace_confirm(struct flow *flow, bool by_frame_pointer) {
    flow->confirmed |= by_frame_pointer || flow->trust != TRUST_POINTER_GUESS;
}

static void trace_call(struct flow *flow, const struct start *after, uint64_t target) {
    if (target)
        VECTOR_PUSH(&flow->entries, (struct start){target, frame_at_entry()});
    if (!table_find(&flow->noreturn, target)) {
        VECTOR_PUSH(&flow->after_calls, *after);
        VECTOR_PUSH(&flow->continuations, *after);
    }

    int32_t depth = frame_depth(&after->frame);
    if (depth == DEPTH_UNKNOWN)
        return;
    /* GCC skips aligning the stack for a callee that does not need it, as do V8 and assembly. */
    if (depth % STACK_ALIGNMENT == 0) {
        if (!flow->misaligned)
            trace_confirm(flow, false);
    } else if (flow->trust >= TRUST_GUESS ||
               (flow->trust == TRUST_AFTER_CALL && depth != flow->start_depth &&
                !frame_has_pointer(&after->frame))) {
        flow->tentative = flow->misaligned = true;
    }
}

/* A jump to a known entry is a tail call. V8 makes those with arguments pushed. */
static void trace_jump(struct flow *flow, uint64_t target, const struct frame *frame) {
    if (flow->trust >= TRUST_GUESS || !table_find(&flow->known_entries, target))
        VECTOR_PUSH(&flow->branches, (struct start){target, *frame});
}

static bool trace_join(struct flow *flow, const struct start *at, bool in_earlier_trace) {
    uint16_t mark = *mark_at(flow, at->address);
    const struct unwind_rule *there = mark_rule(flow, mark);
    /* Branches may skip a lock prefix. */
    if (!(mark & MARK_INSTRUCTION) && binary_bytes_at(flow->binary, at->address - 1).at[0] != 0xf0)
        return false;
    if (in_earlier_trace && rule_finds_caller(there) && frame_is_tracked(&at->frame))
        trace_confirm(flow, rule_is_frame_pointer(there));
    return frame_agrees(&at->frame, there);
}

/* Only the body of a function with a frame pointer resets rsp from rbp. A push of rbp is more
 * likely a new function's. */
static bool trace_check_frame_pointer(struct flow *flow,
                                      const struct x86_instruction *instruction) {
    if (instruction->effect == X86_LEAVE ||
        (instruction->effect == X86_COPY && instruction->destination == X86_SP &&
         instruction->source == X86_BP))
        trace_confirm(flow, true);
    return flow->confirmed || instruction->effect != X86_PUSH || instruction->source != X86_BP;
}

enum step {
    STEP_ON,
    STEP_ENDED,
    STEP_FAILED,
};

/* `at` is past the instruction, with the frame from before it. */
static enum step trace_step(struct flow *flow, struct start *at,
                            const struct x86_instruction *instruction) {
    struct frame *frame = &at->frame;
    uint64_t target = instruction->indirect ? 0 : at->address + instruction->amount;
    switch (instruction->effect) {
    case X86_CALL:
        frame_apply(frame, instruction);
        trace_call(flow, at, target);
        return STEP_ENDED;
    case X86_RETURN:
        if (frame_is_empty(frame))
            trace_confirm(flow, false);
        return frame_may_return(frame) ? STEP_ENDED : STEP_FAILED;
    case X86_TRAP:
        return STEP_ENDED;
    case X86_BRANCH:
        trace_jump(flow, target, frame);
        return STEP_ON;
    case X86_JUMP:
        if (frame->is_root)
            return STEP_ENDED;
        if (target)
            trace_jump(flow, target, frame);
        else if (!frame_is_empty(frame) && frame->ip_register == X86_NO_REGISTER)
            trace_switch(flow, at);
        return STEP_ENDED;
    case X86_PADDING:
        return frame->is_root ? STEP_ENDED : STEP_ON;
    case X86_ZERO:
        /* Clearing the caller's rbp is how the ABI marks the outermost frame. */
        if (instruction->destination == X86_BP && frame_is_empty(frame) &&
            frame->saved_bp.base == BASE_UNSAVED && flow->trust == TRUST_ENTRY)
            *frame = (struct frame){.is_root = true};
        return frame_apply(frame, instruction) ? STEP_ON : STEP_FAILED;
    default:
        if (flow->trust == TRUST_POINTER_GUESS && !trace_check_frame_pointer(flow, instruction))
            return STEP_FAILED;
        if (frame_apply(frame, instruction))
            return STEP_ON;
        /* V8's code pops its return address to drop the arguments under it. */
        if (frame->ip_register == X86_NO_REGISTER || flow->trust >= TRUST_GUESS)
            return STEP_FAILED;
        *frame = (struct frame){0};
        return STEP_ON;
    }
}

/* Whether an instruction that calls from an empty frame is a fiber's trampoline. Such code is
 * jumped to with an aligned stack, and its call through a register never returns. */
static bool call_starts_fiber(const struct flow *flow, const struct start *at,
                              const struct range *gap, struct x86_instruction next) {
    if (next.effect != X86_CALL || next.source == X86_NO_REGISTER || !frame_is_empty(&at->frame))
        return false;
    uint64_t address = at->address + next.length;
    for (int i = 0; i < TRAMPOLINE_INSTRUCTIONS_MAX && instruction_at(flow, address, gap, &next);
         i++, address += next.length)
        if (next.effect == X86_TRAP || next.effect == X86_RETURN || next.effect == X86_JUMP ||
            next.effect == X86_BRANCH || next.effect == X86_POP || next.destination == X86_SP)
            return next.effect == X86_TRAP;
    return false;
}

static bool trace_has_marked(const struct flow *flow, uint64_t address) {
    /* A linear search will do: only tentative traces need it, and they are soon confirmed. */
    VECTOR_FOREACH(range, &flow->marked)
        if (address >= range->start && address < range->end)
            return true;
    return false;
}

/* Follow one straight run of instructions. */
static bool trace_run(struct flow *flow, struct start at) {
    const struct range *gap = gaps_at(&flow->gaps, at.address);
    if (!gap)
        return binary_code_segment(flow->binary, at.address);

    enum step step = STEP_ON;
    while (step == STEP_ON && at.address < gap->end) {
        if (*mark_at(flow, at.address)) {
            bool needs_proof = flow->tentative && !flow->confirmed;
            flow->steps_left -= needs_proof ? (int64_t)flow->marked.count / 16 : 0;
            return trace_join(flow, &at, needs_proof && !trace_has_marked(flow, at.address));
        }
        struct x86_instruction instruction;
        if (flow->steps_left-- <= 0 || !instruction_at(flow, at.address, gap, &instruction))
            return false;
        if (call_starts_fiber(flow, &at, gap, instruction)) {
            at.frame = (struct frame){.is_root = true};
            flow->confirmed = true;
        }
        if (!instruction_mark(flow, at.address, instruction.length, &at.frame))
            return false;
        at.address += instruction.length;
        step = trace_step(flow, &at, &instruction);
    }
    return step != STEP_FAILED;
}

/* Trace from `start`. If the trace is rejected, undo its marks and return false. */
static bool trace(struct flow *flow, struct start start, enum trust trust) {
    size_t entry_count = flow->entries.count, after_call_count = flow->after_calls.count;
    flow->trust = trust;
    flow->start_depth = frame_depth(&start.frame);
    flow->misaligned = flow->confirmed = false;
    flow->tentative = trust >= TRUST_GUESS;
    flow->marked.count = flow->branches.count = flow->continuations.count = 0;

    bool consistent = trace_run(flow, start);
    while (consistent && flow->branches.count)
        consistent = trace_run(flow, flow->branches.items[--flow->branches.count]);
    bool goes_on = flow->tentative && (!flow->confirmed || flow->misaligned);
    while (consistent && goes_on && (flow->branches.count || flow->continuations.count))
        consistent = trace_run(flow, flow->branches.count
                                         ? flow->branches.items[--flow->branches.count]
                                         : flow->continuations.items[--flow->continuations.count]);
    if (consistent && (!flow->tentative || flow->confirmed))
        return true;

    VECTOR_FOREACH(range, &flow->marked)
        memset(mark_at(flow, range->start), 0, (range->end - range->start) * sizeof(uint16_t));
    flow->entries.count = entry_count;
    flow->after_calls.count = after_call_count;
    return false;
}

static void flow_drain(struct flow *flow) {
    while (flow->entries.count || flow->after_calls.count) {
        if (!flow->entries.count) {
            trace(flow, flow->after_calls.items[--flow->after_calls.count], TRUST_AFTER_CALL);
            continue;
        }
        struct start entry = flow->entries.items[--flow->entries.count];
        if (gaps_at(&flow->gaps, entry.address) && trace(flow, entry, TRUST_ENTRY))
            *mark_at(flow, entry.address) |= MARK_FUNCTION;
    }
}

/* Returns where to look next. Of the function before the address, `in_switch` is the frame of the
 * last indirect jump, or NULL, and `has_pointer` tells whether it keeps a frame pointer. */
static uint64_t flow_guess_at(struct flow *flow, uint64_t address, const struct range *gap,
                              const struct frame *in_switch, bool has_pointer) {
    struct x86_instruction first;
    bool decoded = instruction_at(flow, address, gap, &first);
    if (decoded && (first.effect == X86_PADDING || first.effect == X86_TRAP))
        return address + first.length;

    if (in_switch && trace(flow, (struct start){address, *in_switch}, TRUST_GUESS))
        return address;
    if (has_pointer &&
        trace(flow, (struct start){address, frame_with_pointer()}, TRUST_POINTER_GUESS))
        return address;
    if (trace(flow, (struct start){address, frame_at_entry()}, TRUST_GUESS)) {
        *mark_at(flow, address) |= MARK_FUNCTION;
        return address;
    }
    /* Try again after the next instruction that does not fall through. */
    for (struct x86_instruction next; address < gap->end && !*mark_at(flow, address);) {
        if (!instruction_at(flow, address, gap, &next))
            return roundup(address + 1, FUNCTION_ALIGNMENT);
        address += next.length;
        if (next.effect == X86_JUMP || next.effect == X86_RETURN || next.effect == X86_TRAP)
            break;
    }
    return address;
}

static void flow_guess(struct flow *flow, const struct range *gap) {
    uint64_t last_switch = 0;
    bool has_pointer = false;
    for (uint64_t address = gap->start; address < gap->end && flow->steps_left > 0;) {
        uint16_t mark = *mark_at(flow, address);
        if (!mark) {
            address = flow_guess_at(flow, address, gap,
                                    last_switch ? &flow->switches.items[last_switch - 1] : NULL,
                                    has_pointer);
            flow_drain(flow);
            continue;
        }
        if (mark & MARK_FUNCTION) {
            last_switch = 0;
            has_pointer = false;
        }
        has_pointer = has_pointer || rule_is_frame_pointer(mark_rule(flow, mark));
        if (mark & MARK_SWITCH)
            last_switch = table_number(&flow->switch_numbers, address);
        address++;
    }
}

/* A region for each function, so that nameless ones get their starts. */
static void flow_write(const struct flow *flow, const struct range *gap, struct rows *rows) {
    for (uint64_t start = gap->start, next; start < gap->end; start = next) {
        next = start + 1;
        if (!*mark_at(flow, start))
            continue;
        uint64_t end = next;
        for (; next < gap->end && !(*mark_at(flow, next) & MARK_FUNCTION); next++)
            if (*mark_at(flow, next))
                end = next + 1;

        rows_begin(rows, start, end);
        uint16_t written = 0;
        for (uint64_t address = start; address < end; address++) {
            uint16_t number = *mark_at(flow, address) & MARK_RULE;
            if (number == written)
                continue;
            struct unwind_rule rule = number ? *mark_rule(flow, number) : rule_of_type(UNWIND_NONE);
            rows_add(rows, address, &rule);
            written = number;
        }
        rows_end(rows);
    }
}

static void entry_add(struct flow *flow, uint64_t address) {
    VECTOR_PUSH(&flow->entries, (struct start){address, frame_at_entry()});
    table_insert(&flow->known_entries, address)->number = true;
}

/* lld and V8 fill the space between functions with int3. */
static void padded_entries_add(struct flow *flow, const struct range *gap) {
    unsigned traps = 0;
    for (uint64_t address = gap->start; address < gap->end;) {
        struct x86_instruction next = {.length = 1};
        instruction_at(flow, address, gap, &next);
        bool pushes_bp = next.effect == X86_PUSH && next.source == X86_BP;
        if (traps >= (pushes_bp ? 1 : PADDING_TRAPS) && next.effect != X86_TRAP &&
            address % FUNCTION_ALIGNMENT == 0)
            entry_add(flow, address);
        traps = next.effect == X86_TRAP && next.length == 1 ? traps + 1 : 0;
        address += next.length;
    }
}

static void flow_start(struct flow *flow, const struct functions *functions, uint64_t entry_point) {
    bool has_symbols = binary_has_section(flow->binary, ".symtab");
    VECTOR_FOREACH(gap, &flow->gaps)
        if (!has_symbols)
            padded_entries_add(flow, gap);
    VECTOR_FOREACH(function, &functions->all)
        /* GCC names the rarely run half of a function, but that is entered with a frame. */
        if (function->origin != ORIGIN_LABEL && gaps_at(&flow->gaps, function->start) &&
            !strstr(function->name, ".cold"))
            entry_add(flow, function->start);
    VECTOR_PUSH(&flow->entries, (struct start){entry_point, {.is_root = true}});
}

static void flow_clear(struct flow *flow) {
    free(flow->gaps.items);
    free(flow->marks);
    free(flow->rules.items);
    table_clear(&flow->rule_numbers);
    free(flow->switches.items);
    table_clear(&flow->switch_numbers);
    table_clear(&flow->known_entries);
    table_clear(&flow->noreturn);
    free(flow->entries.items);
    free(flow->after_calls.items);
    free(flow->branches.items);
    free(flow->continuations.items);
    free(flow->marked.items);
}

void flow_read(struct rows *rows, const struct functions *functions, uint64_t entry_point) {
    CLEANUP(flow_clear) struct flow flow = {.binary = rows->binary, .gaps = gaps_find(rows)};
    uint64_t bytes = 0;
    size_t count = 0;
    VECTOR_FOREACH(gap, &flow.gaps) {
        if (bytes + (gap->end - gap->start) > GAP_BYTES_MAX ||
            (count && gap->end - flow.gaps.items[0].start > SPAN_BYTES_MAX))
            continue;
        bytes += gap->end - gap->start;
        flow.gaps.items[count++] = *gap;
    }
    flow.gaps.count = count;
    if (!count)
        return;

    flow.base = flow.gaps.items[0].start;
    flow.marks = xcalloc(flow.gaps.items[count - 1].end - flow.base, sizeof(*flow.marks));
    flow.steps_left = (int64_t)bytes * STEPS_PER_BYTE;
    noreturn_find(flow.binary, &flow.gaps, functions, &flow.noreturn);
    flow_start(&flow, functions, entry_point);
    flow_drain(&flow);
    VECTOR_FOREACH(gap, &flow.gaps)
        flow_guess(&flow, gap);
    VECTOR_FOREACH(gap, &flow.gaps)
        flow_write(&flow, gap, rows);
    rows_commit(rows);
}
