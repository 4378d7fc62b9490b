/* A trace starts from an address and a frame, and follows every jump and branch up to the next
 * calls. It is kept only if it holds together: paths that meet agree on the frame, returns find the
 * return address on top, and calls find the stack aligned as the ABI demands. In order of trust,
 * traces start at
 *
 *   the entry point, symbols and the targets of calls, which are entries of functions;
 *   the instruction after a call, which is a guess, since the callee may never return;
 *   whatever is left: a case of the last switch, or else a function reached through a pointer.
 *     Such a guess also needs a return, a call or a join to speak for it. */
#include "indexer/program/flow.h"

#include "base/units.h"
#include "indexer/program/frame.h"
#include "indexer/program/noreturn.h"

/* More code than this without unwind information is left to the frame pointer. */
#define GAP_BYTES_MAX (16 * MIB)
#define SPAN_BYTES_MAX (256 * MIB)
#define STEPS_PER_BYTE 4
#define STACK_ALIGNMENT 16

/* Each byte of code has a mark: the number of the frame before its instruction, and these. */
#define MARK_INSTRUCTION 0x8000
#define MARK_FUNCTION 0x4000
#define MARK_SWITCH 0x2000
#define MARK_FRAME 0x1fff

enum trust {
    TRUST_ENTRY,
    TRUST_AFTER_CALL,
    TRUST_GUESS,
};

struct start {
    uint64_t address;
    struct frame frame;
};

struct flow {
    const struct binary *binary;
    struct gaps gaps;
    uint64_t base; /* the address of the first mark */
    uint16_t *marks;
    VECTOR(struct frame) frames; /* from 1 */
    struct table frame_numbers;
    VECTOR(struct start) entries, after_calls;
    struct table noreturn;
    int64_t steps_left;

    /* The trace under way. */
    enum trust trust;
    int32_t start_depth;
    bool borne_out;
    VECTOR(struct start) branches;
    VECTOR(struct range) marked;
};

static const struct range *gap_at(const struct flow *flow, uint64_t address) {
    size_t low = 0, high = flow->gaps.ranges.count;
    while (low < high) {
        const struct range *gap = &flow->gaps.ranges.items[(low + high) / 2];
        if (address < gap->start)
            high = (low + high) / 2;
        else if (address >= gap->end)
            low = (low + high) / 2 + 1;
        else
            return gap;
    }
    return NULL;
}

static uint16_t *mark_at(const struct flow *flow, uint64_t address) {
    return &flow->marks[address - flow->base];
}

static const struct frame *mark_frame(const struct flow *flow, uint16_t mark) {
    return &flow->frames.items[(mark & MARK_FRAME) - 1];
}

static bool instruction_at(const struct flow *flow, uint64_t address, const struct range *gap,
                           struct x86_instruction *ret) {
    struct cursor code = binary_bytes_at(flow->binary, address);
    return x86_decode(cursor_take(&code, gap->end - address), ret);
}

/* False if the instruction overlaps another, or there are too many kinds of frame. */
static bool instruction_mark(struct flow *flow, uint64_t address, unsigned length,
                             const struct frame *frame) {
    uint64_t key;
    _Static_assert(sizeof(*frame) == sizeof(key), "a frame is its own key");
    memcpy(&key, frame, sizeof(key));
    uint16_t number = table_number(&flow->frame_numbers, key);
    if (!number) {
        if (flow->frames.count == MARK_FRAME)
            return false;
        VECTOR_PUSH(&flow->frames, *frame);
        number = table_insert(&flow->frame_numbers, key)->number = flow->frames.count;
    }

    uint16_t *marks = mark_at(flow, address);
    for (unsigned i = 0; i < length; i++)
        if (marks[i])
            return false;
    for (unsigned i = 0; i < length; i++)
        marks[i] = number | (i ? 0 : MARK_INSTRUCTION);
    VECTOR_PUSH(&flow->marked, (struct range){address, address + length});
    return true;
}

static bool frame_is_followed(const struct frame *frame) {
    return frame->anchor == ANCHOR_SP || frame->anchor == ANCHOR_BP;
}

static bool frame_is_unmade(const struct frame *frame) {
    return frame->anchor == ANCHOR_SP && frame->depth == DEPTH_AT_ENTRY;
}

static bool trace_call(struct flow *flow, const struct start *after, uint64_t target) {
    if (target)
        VECTOR_PUSH(&flow->entries, (struct start){target, frame_at_entry(ANCHOR_SP)});
    if (!table_find(&flow->noreturn, target))
        VECTOR_PUSH(&flow->after_calls, *after);

    const struct frame *frame = &after->frame;
    if (!frame_is_followed(frame) || frame->depth == DEPTH_UNKNOWN)
        return true;
    if (frame->depth % STACK_ALIGNMENT == 0) {
        flow->borne_out = true;
        return true;
    }
    /* GCC does not align the stack for a callee that it knows not to care. */
    return flow->trust == TRUST_ENTRY ||
           (flow->trust == TRUST_AFTER_CALL && frame->depth == flow->start_depth);
}

static bool trace_join(struct flow *flow, const struct start *at, bool in_earlier_trace) {
    uint16_t mark = *mark_at(flow, at->address);
    const struct frame *there = mark_frame(flow, mark);
    /* Branches may skip a lock prefix. */
    if (!(mark & MARK_INSTRUCTION) && binary_bytes_at(flow->binary, at->address - 1).at[0] != 0xf0)
        return false;
    flow->borne_out |= in_earlier_trace && frame_is_followed(there);
    return frames_agree(there, &at->frame);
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
        return trace_call(flow, at, target) ? STEP_ENDED : STEP_FAILED;
    case X86_RETURN:
        flow->borne_out |= frame_is_unmade(frame);
        return frame_is_unmade(frame) || frame->anchor == ANCHOR_LOST ? STEP_ENDED : STEP_FAILED;
    case X86_TRAP:
        return STEP_ENDED;
    case X86_BRANCH:
        VECTOR_PUSH(&flow->branches, (struct start){target, *frame});
        return STEP_ON;
    case X86_JUMP:
        if (!target)
            *mark_at(flow, at->address - 1) |= MARK_SWITCH;
        else if (frame->anchor != ANCHOR_ROOT)
            VECTOR_PUSH(&flow->branches, (struct start){target, *frame});
        return STEP_ENDED;
    case X86_PADDING:
        return frame->anchor == ANCHOR_ROOT ? STEP_ENDED : STEP_ON;
    case X86_ZERO:
        /* Clearing the caller's rbp is how the ABI marks the outermost frame. */
        if (instruction->destination == X86_BP && frame_is_unmade(frame) && frame->bp_slot == 0 &&
            flow->trust == TRUST_ENTRY)
            *frame = frame_at_entry(ANCHOR_ROOT);
        return frame_apply(frame, instruction) ? STEP_ON : STEP_FAILED;
    default:
        return frame_apply(frame, instruction) ? STEP_ON : STEP_FAILED;
    }
}

static bool trace_has_marked(const struct flow *flow, uint64_t address) {
    /* Only guesses ask, and only until they are borne out, which is soon. */
    VECTOR_FOREACH(range, &flow->marked)
        if (address >= range->start && address < range->end)
            return true;
    return false;
}

/* Follow one straight run of instructions. */
static bool trace_run(struct flow *flow, struct start at) {
    const struct range *gap = gap_at(flow, at.address);
    if (!gap)
        return binary_code_segment(flow->binary, at.address);

    enum step step = STEP_ON;
    while (step == STEP_ON && at.address < gap->end) {
        if (*mark_at(flow, at.address)) {
            bool asks = flow->trust == TRUST_GUESS && !flow->borne_out;
            flow->steps_left -= asks ? (int64_t)flow->marked.count / 16 : 0;
            return trace_join(flow, &at, asks && !trace_has_marked(flow, at.address));
        }
        struct x86_instruction instruction;
        if (flow->steps_left-- <= 0 || !instruction_at(flow, at.address, gap, &instruction) ||
            !instruction_mark(flow, at.address, instruction.length, &at.frame))
            return false;
        at.address += instruction.length;
        step = trace_step(flow, &at, &instruction);
    }
    return step != STEP_FAILED;
}

/* Keep the trace from `start`, or leave all as it was. */
static bool trace(struct flow *flow, struct start start, enum trust trust) {
    size_t entry_count = flow->entries.count, after_call_count = flow->after_calls.count;
    flow->trust = trust;
    flow->start_depth = start.frame.depth;
    flow->borne_out = false;
    flow->marked.count = flow->branches.count = 0;

    bool holds = trace_run(flow, start);
    while (holds && flow->branches.count)
        holds = trace_run(flow, flow->branches.items[--flow->branches.count]);
    if (holds && (trust != TRUST_GUESS || flow->borne_out))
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
        if (gap_at(flow, entry.address) && trace(flow, entry, TRUST_ENTRY))
            *mark_at(flow, entry.address) |= MARK_FUNCTION;
    }
}

/* Returns where to look next. `in_switch` is the frame of the last indirect jump, or NULL. */
static uint64_t flow_guess_at(struct flow *flow, uint64_t address, const struct range *gap,
                              const struct frame *in_switch) {
    struct x86_instruction first;
    bool decoded = instruction_at(flow, address, gap, &first);
    if (decoded && (first.effect == X86_PADDING || first.effect == X86_TRAP))
        return address + first.length;

    if (in_switch && trace(flow, (struct start){address, *in_switch}, TRUST_GUESS))
        return address;
    if (trace(flow, (struct start){address, frame_at_entry(ANCHOR_SP)}, TRUST_GUESS)) {
        *mark_at(flow, address) |= MARK_FUNCTION;
        return address;
    }
    /* Try again after the next instruction that nothing runs on from. */
    for (struct x86_instruction next; address < gap->end && !*mark_at(flow, address);) {
        if (!instruction_at(flow, address, gap, &next))
            return roundup(address + 1, STACK_ALIGNMENT);
        address += next.length;
        if (next.effect == X86_JUMP || next.effect == X86_RETURN || next.effect == X86_TRAP)
            break;
    }
    return address;
}

static void flow_guess(struct flow *flow, const struct range *gap) {
    uint16_t switch_mark = 0;
    for (uint64_t address = gap->start; address < gap->end && flow->steps_left > 0;) {
        uint16_t mark = *mark_at(flow, address);
        if (!mark) {
            struct frame in_switch =
                switch_mark ? *mark_frame(flow, switch_mark) : (struct frame){0};
            address = flow_guess_at(flow, address, gap, switch_mark ? &in_switch : NULL);
            flow_drain(flow);
            continue;
        }
        if (mark & MARK_FUNCTION)
            switch_mark = 0;
        if (mark & MARK_SWITCH && !frame_is_unmade(mark_frame(flow, mark)) &&
            mark_frame(flow, mark)->anchor != ANCHOR_ROOT)
            switch_mark = mark;
        address++;
    }
}

/* A piece for each function, so that nameless ones get their starts. */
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
            uint16_t number = *mark_at(flow, address) & MARK_FRAME;
            if (number == written)
                continue;
            struct unwind_rule rule =
                number ? frame_rule(mark_frame(flow, number)) : rule_of_type(UNWIND_NONE);
            rows_add(rows, address, &rule);
            written = number;
        }
        rows_end(rows);
    }
}

static void flow_start(struct flow *flow, const struct functions *functions, uint64_t entry_point) {
    VECTOR_FOREACH(function, &functions->all)
        /* GCC names the rarely run half of a function, but that is entered with a frame. */
        if (function->origin != ORIGIN_LABEL && gap_at(flow, function->start) &&
            !strstr(function->name, ".cold"))
            VECTOR_PUSH(&flow->entries, (struct start){function->start, frame_at_entry(ANCHOR_SP)});
    VECTOR_PUSH(&flow->entries, (struct start){entry_point, frame_at_entry(ANCHOR_ROOT)});
}

static void flow_clear(struct flow *flow) {
    free(flow->gaps.ranges.items);
    free(flow->marks);
    free(flow->frames.items);
    table_clear(&flow->frame_numbers);
    table_clear(&flow->noreturn);
    free(flow->entries.items);
    free(flow->after_calls.items);
    free(flow->branches.items);
    free(flow->marked.items);
}

void flow_read(struct rows *rows, const struct functions *functions, uint64_t entry_point) {
    CLEANUP(flow_clear) struct flow flow = {.binary = rows->binary, .gaps = gaps_find(rows)};
    uint64_t bytes = 0;
    size_t count = 0;
    VECTOR_FOREACH(gap, &flow.gaps.ranges) {
        if (bytes + (gap->end - gap->start) > GAP_BYTES_MAX ||
            (count && gap->end - flow.gaps.ranges.items[0].start > SPAN_BYTES_MAX))
            continue;
        bytes += gap->end - gap->start;
        flow.gaps.ranges.items[count++] = *gap;
    }
    flow.gaps.ranges.count = count;
    if (!count)
        return;

    flow.base = flow.gaps.ranges.items[0].start;
    flow.marks = xcalloc(flow.gaps.ranges.items[count - 1].end - flow.base, sizeof(*flow.marks));
    flow.steps_left = (int64_t)bytes * STEPS_PER_BYTE;
    noreturn_find(flow.binary, &flow.gaps, functions, &flow.noreturn);
    flow_start(&flow, functions, entry_point);
    flow_drain(&flow);
    VECTOR_FOREACH(gap, &flow.gaps.ranges)
        flow_guess(&flow, gap);
    VECTOR_FOREACH(gap, &flow.gaps.ranges)
        flow_write(&flow, gap, rows);
    rows_settle(rows);
}
