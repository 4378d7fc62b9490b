/* Which functions never return, judged by their callers: a call that is followed by another
 * function's entry has nowhere to return to. */
#include "indexer/arch/x86/passes.h"

struct call {
    uint64_t target;
    uint64_t next; /* the first instruction after it that is not padding */
};

typedef VECTOR(struct call) call_list;

static void calls_find(const struct binary *binary, const struct range *gap, call_list *calls) {
    struct cursor code = binary_bytes_in(binary, *gap);
    uint64_t target = 0;
    while (cursor_left(&code)) {
        struct x86_instruction instruction = {.length = 1};
        x86_decode(code, &instruction);
        uint64_t address = gap->end - cursor_left(&code);
        cursor_bytes(&code, instruction.length);
        if (instruction.effect == X86_PADDING)
            continue;
        if (target)
            VECTOR_PUSH(calls, (struct call){target, address});
        bool is_call = instruction.effect == X86_CALL && !instruction.indirect;
        /* A call of the next instruction is a way to learn its address. */
        target =
            is_call && instruction.amount ? address + instruction.length + instruction.amount : 0;
    }
}

void noreturn_find(const struct binary *binary, const range_list *gaps,
                   const struct functions *functions, struct table *ret) {
    AUTO_VECTOR call_list calls = {0};
    VECTOR_FOREACH(gap, gaps)
        calls_find(binary, gap, &calls);

    AUTO_TABLE callees = {0}; /* by `next` */
    VECTOR_FOREACH(call, &calls)
        table_insert(&callees, call->next)->number = call->target;
    uint64_t callee;
    VECTOR_FOREACH(call, &calls)
        if ((callee = table_number(&callees, call->target)))
            table_insert(ret, callee)->number = true;
    VECTOR_FOREACH(function, &functions->all)
        if (function->origin != ORIGIN_LABEL && (callee = table_number(&callees, function->start)))
            table_insert(ret, callee)->number = true;
}
