/* The walker for HotSpot 8 to 25. Its compiled code keeps no frame pointer, so it steps through
 * every frame in the code cache itself: interpreted ones, compiled ones and stubs. */
#pragma once

#include "bpf/runtimes/hotspot_methods.h"

#define SCOPES_MAX 64
/* Words that code may have pushed on top of its frame. */
#define PUSHED_WORDS_MAX 6
/* The same for a stub that keeps no frame, and for one that has made a call. */
#define SAVED_WORDS_MAX 12
#define ALIGNING_WORDS_MAX 2
#define STUB_FRAME_BYTES_MAX 4096
/* For a stub that has taken the frame pointer for other work, as those of SHA-2 do. */
#define STUB_WORDS_SEARCHED 160
#define STUB_CODE_BYTES_MAX 16384
#define CALL_STUB_BYTES 256ULL /* on either side of its call */
/* A method's arguments and locals lie between the stack pointer and its caller's. */
#define LOCALS_BYTES_MAX 4096

/* The first eight bytes of blobs' names. */
#define NAME_NMETHOD 0x00646f6874656d6eULL  /* "nmethod" */
#define NAME_NATIVE 0x6e2065766974616eULL   /* "native nmethod" */
#define NAME_UPCALL 0x735f6c6c61637075ULL   /* "upcall_stub" */
#define NAME_FLUSH 0x63695f6873756c66ULL    /* "flush_icache_stub", which native code calls */
#define NAME_DISPATCH 0x6320656c62617476ULL /* "vtable chunks" */
#define NAME_ADAPTER 0x204932432f433249ULL  /* "I2C/C2I adapters" */

_Static_assert(sizeof(((struct walk *)0)->copied) == CODE_WINDOW_BYTES, "a window of code fits");

/* 0 unless that word of the stack is an address in the code cache. */
SUBPROGRAM __u64 hotspot_return_address_at(struct walk *walk, __u64 address) {
    return walk && walk_read(walk, address) && hotspot_owns(walk, walk->word) ? walk->word : 0;
}

/* Move to a caller, with the frame pointer as it is. */
INLINE int hotspot_go_to(struct walk *walk, __u64 ip, __u64 sp) {
    walk->ip = ip;
    walk->registers[REGISTER_SP] = sp;
    walk->known &= 1U << REGISTER_SP | 1U << REGISTER_BP;
    walk->interrupted = false;
    return true;
}

/* The interpreter */

INLINE void hotspot_push_interpreted(struct walk *walk, __u64 method, __u64 position) {
    __u64 key = walk->generated.key + frames_epoch(method);
    if (frames_recall(walk, hash_mix(hash_mix(key, method), position)))
        return;
    hotspot_push_method(walk, method, position);
    frames_remember(walk);
}

/* While a method is being entered and has no frame yet, its return address; else 0. */
SUBPROGRAM __u64 hotspot_entry_return_address(struct walk *walk) {
    if (!walk || !walk->interrupted)
        return 0;
    __u64 sp = walk->registers[REGISTER_SP], popped = walk->registers[HOTSPOT_RETURN_REGISTER];
    if (walk->registers[HOTSPOT_BYTECODE_REGISTER] - sp > LOCALS_BYTES_MAX ||
        walk->registers[REGISTER_BP] - sp < HOTSPOT_FRAME_METHOD)
        return 0;
    if (hotspot_return_address_at(walk, sp))
        return walk->word;
    if (walk->word == walk->registers[REGISTER_BP] && hotspot_return_address_at(walk, sp + 8))
        return walk->word;
    return hotspot_owns(walk, popped) ? popped : 0;
}

/* A method returns by popping its frame, and then its arguments. */
SUBPROGRAM int hotspot_leave_returning(struct walk *walk) {
    if (!walk || !walk->interrupted)
        return false;
    __u64 sp = walk->registers[REGISTER_SP], caller_sp = walk->registers[HOTSPOT_METHOD_REGISTER];
    __u64 popped = walk->registers[HOTSPOT_BYTECODE_REGISTER];
    if (caller_sp - sp > LOCALS_BYTES_MAX)
        return false;
    __u64 ip = hotspot_owns(walk, popped) ? popped : hotspot_return_address_at(walk, sp);
    return ip && hotspot_go_to(walk, ip, caller_sp);
}

/* An adapter can extend the caller's frame, so the callee keeps the caller's stack pointer. */
SUBPROGRAM int hotspot_step_interpreted(struct walk *walk) {
    if (!walk)
        return false;
    __u64 method = walk->registers[HOTSPOT_METHOD_REGISTER], position = 0;
    __u64 caller_sp = walk->registers[HOTSPOT_BYTECODE_REGISTER];
    __u64 entry_return = hotspot_entry_return_address(walk);
    if (entry_return) {
        hotspot_push_interpreted(walk, method, 0);
        return hotspot_go_to(walk, entry_return, caller_sp);
    }
    if (hotspot_leave_returning(walk))
        return true;

    __u64 bp = walk->registers[REGISTER_BP], built = bp - walk->registers[REGISTER_SP];
    if (!(walk->known >> REGISTER_BP & 1) || built > FRAME_BYTES_MAX)
        return walk_end(walk, WALK_NO_ROW);
    __u64 bytecode_at = hotspot_layout_of(walk)->frame_bytecode;
    if (built >= bytecode_at && !walk_read(walk, bp - bytecode_at))
        return walk_end(walk, WALK_UNREADABLE);
    if (built >= bytecode_at)
        position = walk->interrupted ? caller_sp : walk->word;
    if (built >= HOTSPOT_FRAME_METHOD)
        method = walk_read_near(walk, bp - HOTSPOT_FRAME_METHOD) ? walk->word : 0;
    if (built >= HOTSPOT_FRAME_CALLER_SP)
        caller_sp = walk_read_near(walk, bp - HOTSPOT_FRAME_CALLER_SP) ? walk->word : 0;
    if (caller_sp - bp > FRAME_BYTES_MAX)
        return walk_end(walk, WALK_NO_ROW);
    hotspot_push_interpreted(walk, method, position);
    if (!walk_by_frame_record(walk, bp + FRAME_RECORD_BYTES))
        return false;
    walk->registers[REGISTER_SP] = caller_sp;
    return true;
}

/* Blobs */

/* A depth is how far the stack pointer is below the caller's. This bit is added where the frame
 * pointer has not been saved. */
#define DEPTH_KEEPS_BP 1

INLINE int hotspot_leave_by_depth(struct walk *walk, __u64 depth) {
    if (depth & DEPTH_KEEPS_BP || depth < FRAME_RECORD_BYTES)
        return walk_by_depth(walk, depth & ~DEPTH_KEEPS_BP);
    return walk_by_frame_record(walk, walk->registers[REGISTER_SP] + depth);
}

/* Inline, these two would multiply the paths that the verifier follows. */
SUBPROGRAM __u32 hotspot_epilogue_depth(struct walk *walk) {
    return walk ? hotspot_depth_in_epilogue(walk->copied) : 0;
}

SUBPROGRAM __u32 hotspot_adjustment(struct walk *walk, __u64 bytes) {
    return walk ? hotspot_last_adjustment(walk->copied, bytes) : 0;
}

/* The depth at an instruction that may be anywhere in a blob with a frame of so many bytes: in its
 * prologue, its epilogue, or a collector's barrier that has saved registers on top of the frame. */
SUBPROGRAM __u64 hotspot_depth_by_code(struct walk *walk, __u64 offset, __u64 frame_bytes) {
    if (!walk)
        return 0;
    __u64 blob = hotspot_of(walk)->blob;
    __s64 complete = (__s16)walk_peek(walk, blob + hotspot_layout_of(walk)->blob_frame_complete, 2);
    if (!walk_copy(walk, walk->ip - CODE_WINDOW_BEFORE, CODE_WINDOW_BYTES))
        return 0;
    __u64 depth = walk->interrupted ? hotspot_epilogue_depth(walk) : 0;
    if (depth)
        return depth;
    bool in_prologue = (__s64)offset < complete;
    __u64 at = hotspot_adjustment(walk, in_prologue || complete < 0 ? offset : offset - complete);
    __u64 reserved = hotspot_bytes_reserved(walk->copied, at);
    if (in_prologue && !reserved)
        return code_has_pushed_bp(walk->copied, CODE_WINDOW_BEFORE) ? FRAME_RECORD_BYTES
                                                                    : RETURN_ADDRESS_BYTES;
    if (in_prologue)
        return frame_bytes | (hotspot_saves_bp_next(walk->copied) ? DEPTH_KEEPS_BP : 0);
    /* The entry of a loop that is replaced on the stack is a second prologue. */
    bool is_prologue =
        reserved + FRAME_RECORD_BYTES == frame_bytes && code_has_pushed_bp(walk->copied, at);
    return frame_bytes + (is_prologue ? 0 : reserved & -8);
}

/* The first of some likely depths at which there is a return address; or 0. */
SUBPROGRAM __u64 hotspot_confirm_depth(struct walk *walk, __u64 depth, __u64 frame_bytes) {
    if (!walk)
        return 0;
    __u64 top = walk->registers[REGISTER_SP] - RETURN_ADDRESS_BYTES;
    if (!walk_read(walk, top + (depth & ~DEPTH_KEEPS_BP)))
        return 0;
    if (hotspot_owns(walk, walk->word))
        return depth;
    for (__u64 i = 0; i <= PUSHED_WORDS_MAX; i++)
        if (hotspot_return_address_at(walk, top + frame_bytes + 8 * i))
            return frame_bytes + 8 * i;
    return 0;
}

/* The caller's stack pointer, if the frame pointer is this stub's own and not left from one of its
 * callers; else 0. The barrier at a method's entry pushes a -1 before it makes its frame. */
SUBPROGRAM __u64 hotspot_stub_frame_end(struct walk *walk, __u64 kind) {
    if (!walk)
        return 0;
    const struct hotspot_walk *hotspot = hotspot_of(walk);
    __u64 bp = walk->registers[REGISTER_BP], end = bp + FRAME_RECORD_BYTES;
    if (!(walk->known >> REGISTER_BP & 1) ||
        bp - walk->registers[REGISTER_SP] > STUB_FRAME_BYTES_MAX ||
        walk_depth_outside_frame(walk) || !walk_read(walk, end - 8) ||
        (walk->word == NEVER && !walk_read(walk, (end += 8) - 8)))
        return 0;
    __u64 caller = walk->word, blob = hotspot->blob;
    if (!hotspot_owns(walk, caller)) /* native code calls Java through stubs */
        return kind == NAME_UPCALL ||
                       walk->ip - hotspot->call_stub_return + CALL_STUB_BYTES < 2 * CALL_STUB_BYTES
                   ? end
                   : 0;
    return call_before(walk_peek(walk, caller - 8, 8), caller, blob) - blob <
                   walk_peek(walk, blob + hotspot_layout_of(walk)->blob_bytes, 4)
               ? end
               : 0;
}

/* Whether a return address follows a call of the stub that is running, which began by making a
 * frame. */
SUBPROGRAM int hotspot_returns_from_stub(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    __u64 callee = call_before(walk_peek(walk, address - 8, 8), address, NEVER);
    if (callee == NEVER)
        callee = walk_peek(walk, address - HOTSPOT_FAR_CALLEE_BEFORE, 8);
    return walk->ip - callee < STUB_CODE_BYTES_MAX &&
           depth_outside_frame(walk_peek(walk, callee, 4)) == RETURN_ADDRESS_BYTES;
}

/* As hotspot_stub_frame_end(), by a search of the stack. It gives the frame pointer back. */
SUBPROGRAM __u64 hotspot_find_stub_frame(struct walk *walk) {
    if (!walk || !walk->interrupted || walk_depth_outside_frame(walk))
        return 0;
    for (__u64 i = 1; i < STUB_WORDS_SEARCHED; i++) {
        __u64 at = walk->registers[REGISTER_SP] + 8 * i;
        if (hotspot_return_address_at(walk, at) && hotspot_returns_from_stub(walk, walk->word)) {
            walk->registers[REGISTER_BP] = at + RETURN_ADDRESS_BYTES - FRAME_RECORD_BYTES;
            return at + RETURN_ADDRESS_BYTES;
        }
    }
    return 0;
}

/* Of a stub that states no size of its frame. `kind` is the start of its name. */
SUBPROGRAM int hotspot_leave_stub(struct walk *walk, __u64 kind) {
    if (!walk)
        return false;
    __u64 sp = walk->registers[REGISTER_SP];
    __u64 end = kind == NAME_ADAPTER || kind == NAME_DISPATCH
                    ? 0
                    : hotspot_stub_frame_end(walk, kind) ?: hotspot_find_stub_frame(walk);
    if (end && walk_read(walk, walk->registers[REGISTER_BP])) {
        walk->registers[REGISTER_BP] = walk->word;
        return walk_read(walk, end - 8) && hotspot_go_to(walk, walk->word, end);
    }
    /* Once an adapter has popped the return address, it moves the stack as the interpreter does. */
    __u64 popped = kind == NAME_ADAPTER ? hotspot_entry_return_address(walk) : 0;
    if (popped && popped == walk->registers[HOTSPOT_RETURN_REGISTER])
        return hotspot_go_to(walk, popped, walk->registers[HOTSPOT_BYTECODE_REGISTER]);
    if (kind == NAME_FLUSH)
        return walk_by_depth(walk, RETURN_ADDRESS_BYTES);
    __u64 words = walk->interrupted      ? SAVED_WORDS_MAX
                  : kind == NAME_ADAPTER ? 0
                                         : ALIGNING_WORDS_MAX;
    for (__u64 i = 0; i < SAVED_WORDS_MAX && i < words; i++)
        if (hotspot_return_address_at(walk, sp + 8 * i))
            return hotspot_go_to(walk, walk->word, sp + 8 * i + RETURN_ADDRESS_BYTES);
    return walk_end(walk, WALK_NO_ROW);
}

/* A frame that was deoptimised returns to a handler, and holds the address that it would have. */
SUBPROGRAM int hotspot_undo_deoptimisation(struct walk *walk) {
    if (!walk || walk->interrupted ||
        (walk->ip != HOTSPOT_PART(walk, deopt) && walk->ip != HOTSPOT_PART(walk, deopt_handle)))
        return 0;
    __u64 at =
        walk_peek(walk, hotspot_of(walk)->blob + hotspot_layout_of(walk)->blob_original_ip, 4);
    walk->generated.is_incomplete = true; /* the handler stands for all of its calls */
    if (walk_read(walk, walk->registers[REGISTER_SP] + at))
        walk->ip = walk->word;
    return 0;
}

/* The cache's witnesses are the number of the compilation, and whether its block is in use. */
SUBPROGRAM int hotspot_step_blob(struct walk *walk) {
    if (!walk)
        return false;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct hotspot_walk *hotspot = hotspot_of(walk);
    struct cached_frames *cached = &walk->generated.cached;
    hotspot->blob = hotspot_find_blob(walk, walk->ip - !walk->interrupted);
    __u64 name = walk_peek(walk, hotspot->blob + layout->blob_name, 8);
    __s64 frame_bytes = 8LL * (__s32)walk_peek(walk, hotspot->blob + layout->blob_frame_words, 4);
    __u64 code = HOTSPOT_PART(walk, code), kind = walk_peek(walk, name, 8);
    if (kind == NAME_NMETHOD)
        hotspot_undo_deoptimisation(walk);
    if (walk->unreadable || frame_bytes > FRAME_BYTES_MAX)
        return walk_end(walk, hotspot->blob ? WALK_UNREADABLE : WALK_NO_ROW);

    hotspot->scope = 0;
    bool is_call = kind == NAME_NMETHOD &&
                   hotspot_find_scope(walk, walk->ip - code + walk->interrupted) &&
                   !walk->interrupted;
    __u64 depth = frame_bytes <= 0 ? 0
                  : is_call        ? (__u64)frame_bytes
                                   : hotspot_depth_by_code(walk, walk->ip - code, frame_bytes);
    /* Outside its frame, a method runs nothing that it has inlined. */
    if (!hotspot->scope || (depth && (__s64)depth < frame_bytes)) {
        hotspot->scope = 0;
        if (kind == NAME_NMETHOD || kind == NAME_NATIVE)
            hotspot_push_method(walk, walk_peek(walk, hotspot->blob + layout->blob_method, 8),
                                NEVER);
        else
            hotspot_push_stub(walk, name);
    }
    for (int i = 0; i < SCOPES_MAX && hotspot->scope; i++) {
        __u64 method = hotspot_read_scope(walk);
        hotspot_push_method(walk, method, hotspot->wanted_bytecode);
    }
    if (hotspot->scope)
        walk_push(walk, FRAME_OMITTED);

    depth = depth ? hotspot_confirm_depth(walk, depth, frame_bytes) : 0;
    if (!depth && kind == NAME_NMETHOD)
        return walk_end(walk, WALK_NO_ROW);
    if (!depth)
        return hotspot_leave_stub(walk, kind);
    cached->value = depth;
    cached->witnesses[0] = hotspot->blob - layout->block_bytes + (layout->block_used & -8);
    cached->witnesses[1] =
        hotspot->blob +
        (kind == NAME_NMETHOD || kind == NAME_NATIVE ? layout->blob_compile_id : layout->blob_name);
    /* Only a depth that is certain is kept. */
    if (!walk->interrupted && (__s64)depth == frame_bytes && (is_call || kind != NAME_NMETHOD))
        frames_remember(walk);
    return hotspot_leave_by_depth(walk, depth);
}
