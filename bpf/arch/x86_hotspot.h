/* The code and the frames that HotSpot generates for x86-64. It also compiles for the host. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* The interpreter's registers, by their DWARF numbers. While it enters a method, the one of the
 * bytecode holds the caller's stack pointer, and it may have popped the return address. */
#define HOTSPOT_METHOD_REGISTER 3
#define HOTSPOT_BYTECODE_REGISTER 13
#define HOTSPOT_RETURN_REGISTER 0

/* Below the frame pointer of an interpreted frame. */
#define HOTSPOT_FRAME_CALLER_SP 8
#define HOTSPOT_FRAME_METHOD 24

/* From the callee's address to the return address, in "movabs $callee, %r10; call *%r10". */
#define HOTSPOT_FAR_CALLEE_BEFORE 11

/* The generational ZGC sets one of bits 12 to 15 in a pointer, and puts the address above it. */
static inline __u64 hotspot_without_colour(__u64 pointer) {
    __u64 bit = pointer & 0xf000;
    return bit ? pointer / (2 * bit) : 0;
}

/* A copy of code has so many bytes before an instruction, and so many in all. */
#define CODE_WINDOW_BEFORE 232
#define CODE_WINDOW_BYTES 256

static inline __u32 code_at(const __u8 *window, __u64 at) {
    __asm__("" : "+r"(at)); /* the verifier must see the check on the value that is used */
    if (at > CODE_WINDOW_BYTES - 4)
        return 0;
    return window[at] | window[at + 1] << 8 | window[at + 2] << 16 | (__u32)window[at + 3] << 24;
}

/* The length of an instruction that can come between the pop of a frame and the return, or 0. These
 * are the safepoint polls of each version, and a native method's check for an exception. */
static inline __u32 hotspot_poll_length(__u32 code) {
    switch (code & 0xffffff) {
    case 0x028541: /* test %eax, (%r10) */
        return 3;
    case 0x578b4d: /* mov n(%r15), %r10 */
    case 0x673b49: /* cmp n(%r15), %rsp */
        return 4;
    case 0x7f8349: /* cmpq $0, n(%r15) */
        return 5;
    case 0x978b4d:
    case 0xa73b49:
        return 7;
    case 0x7f8149:
        return 8;
    default:
        code &= 0xffff;
    }
    if (code == 0xba49) /* movabs $n, %r10 */
        return 10;
    /* test %eax, n(%rip); ja; jne */
    return code == 0x0585 || code == 0x870f || code == 0x850f ? 6 : 0;
}

/* How far rsp is below the CFA if the frame has been popped; else 0. */
static inline __u32 hotspot_depth_in_epilogue(const __u8 *window) {
    __u64 at = CODE_WINDOW_BEFORE;
    if (window[at] == 0x5d) /* pop %rbp */
        return 16;
    if (window[at] == 0xe9 && window[at - 1] == 0x5d) /* then a jump, to throw */
        return 8;
    for (int i = 0; i < 2; i++)
        at += hotspot_poll_length(code_at(window, at));
    return (code_at(window, at) & 0xff) == 0xc3 ? 8 : 0;
}

static inline bool code_has_pushed_bp(const __u8 *window, __u64 at) {
    __u32 before = code_at(window, at - 4);
    return before >> 24 == 0x55 || before == 0xec8b4855; /* and then mov %rsp, %rbp */
}

/* Where in the window the last change of rsp by a constant is, among so many bytes before the
 * instruction; or 0. The loop has no branch, each of which would cost the verifier dearly. */
static inline __u32 hotspot_last_adjustment(const __u8 *window, __u64 bytes) {
    __u64 found = 0, code = 0;
    for (__u64 at = 4; at < CODE_WINDOW_BEFORE - 1; at++) {
        code = code << 8 | window[at];
        __u64 start = (code | 0x200) & 0xffffff; /* with a constant of one byte or of four */
        __u64 match = ((start ^ 0x4883ec) - 1) | ((start ^ 0x4883c4) - 1); /* sub or add */
        __asm__("" : "+r"(match));
        match = (__s64)match >> 63;
        __asm__("" : "+r"(match));
        found ^= (found ^ (at - 2)) & match;
    }
    return CODE_WINDOW_BEFORE - found <= bytes ? found : 0;
}

/* What such an instruction takes from rsp; 0 if it adds. */
static inline __u32 hotspot_bytes_reserved(const __u8 *window, __u64 at) {
    __u32 code = code_at(window, at);
    if (!at || (code >> 16 & 0xff) != 0xec)
        return 0;
    return code & 0x200 ? code >> 24 : code_at(window, at + 3);
}

/* Whether the instruction is the one that saves rbp in a frame that was reserved at once. */
static inline bool hotspot_saves_bp_next(const __u8 *window) {
    __u32 code = code_at(window, CODE_WINDOW_BEFORE);
    return code == 0x246c8948 || code == 0x24ac8948;
}
