/* The BPF unwinder, compiled for the host and walking this very process. */
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "bpf/unwind/walk.h"
#include "indexer/arch/arch.h"
#include "indexer/cfi.h"
#include "unit.h"

#define FRAME __attribute__((noinline)) static
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
#define SEGMENT_USER_64 0x33

static VECTOR(struct mapping) mappings; /* a file's id is its index + 1 */
static struct buffer tables;
static int memory_fd;
static struct walk walk;

static int walk_fetch_block(struct walk *fetching, __u64 address) {
    return pread(memory_fd, fetching->block, BLOCK_BYTES, (off_t)address) == BLOCK_BYTES;
}

static int walk_find_mapping(struct walk *finding, __u64 address) {
    VECTOR_FOREACH(mapping, &mappings) {
        if (address >= mapping->start && address < mapping->end) {
            finding->mapping = *mapping;
            return true;
        }
    }
    return false;
}

INLINE __u64 mappings_version(__attribute__((unused)) const struct walk *walking) {
    return 0;
}

INLINE const struct table_cell *table_cell_at(__u32 index) {
    bool inside = index < tables.size / sizeof(struct table_cell);
    return inside ? (const struct table_cell *)tables.bytes + index : NULL;
}

INLINE __u64 *rule_cache_slot(__u32 index) {
    static __u64 slots[RULE_CACHE_SLOTS];
    return &slots[index];
}

static int map_object(struct dl_phdr_info *object, __attribute__((unused)) size_t size,
                      __attribute__((unused)) void *context) {
    AUTO(binary) *binary = NULL;
    int fd = open(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", O_RDONLY);
    if (fd < 0 || binary_open(fd, &binary) < 0)
        return 0;
    AUTO(rows) *rows = rows_new(binary);
    cfi_read_eh_frame(rows, binary);
    arch_read_sigreturns(rows);
    AUTO_BUFFER table = {0};
    struct file_entry file = {
        .state = FILE_LOADED, .table_word = tables.size / 4, .layout = rows_write(rows, &table)};
    buffer_append(&tables, table.bytes, table.size);

    VECTOR_FOREACH(segment, &binary->segments) {
        uint64_t start = object->dlpi_addr + segment->p_vaddr;
        file.id = mappings.count + 1;
        if (segment->p_flags & PF_X)
            VECTOR_PUSH(&mappings, (struct mapping){.start = start,
                                                    .end = start + segment->p_filesz,
                                                    .file_offset = segment->p_offset,
                                                    .file = file,
                                                    .has_file = true});
    }
    return 0;
}

static bool step(void) {
    int result = walk_step(&walk);
    return result == STEP_GENERATED ? walk_step_by_frame_pointer(&walk) : result;
}

static void walk_whole(void) {
    walk_begin(&walk);
    for (int i = 0; i <= USER_FRAMES_MAX && step();)
        i++;
    walk_finish(&walk);
}

static uint64_t frame_address(size_t depth) {
    uint64_t frame = walk.stack.frames[depth];
    if (frame_tag(frame) == TAG_JIT)
        return frame_rest(frame);
    const struct mapping *mapping = &mappings.items[frame_file_id(frame) - 1];
    return frame_file_offset(frame) - mapping->file_offset + mapping->start;
}

static void *expected[2 * USER_FRAMES_MAX];
static int expected_count;
static uint64_t segment = SEGMENT_USER_64;

FRAME void walk_here(void) {
    ucontext_t here;
    getcontext(&here);
    const greg_t *registers = here.uc_mcontext.gregs;
    walk.saved = (struct saved_registers){.ip = registers[REG_RIP],
                                          .sp = registers[REG_RSP],
                                          .bp = registers[REG_RBP],
                                          .bx = registers[REG_RBX],
                                          .cs = segment,
                                          .syscall = -1};
    walk_whole();
    expected_count = backtrace(expected, LENGTH(expected));
}

/* Above walk_here(), each frame is where libgcc's unwinder returns to, or inside the call. */
static void assert_callers_are_libgccs(void) {
    int own = 0;
    while (own < expected_count && (uint64_t)expected[own] - frame_address(1) > 1)
        own++;
    assert_in_range(own, 1, 2); /* a sanitizer adds a frame */
    for (int depth = 1; depth < walk.stack.depth; depth++)
        assert_in_range((uint64_t)expected[own + depth - 1] - frame_address(depth), 0, 1);
    if (walk.stack.end == WALK_WHOLE)
        assert_int_equal(own + walk.stack.depth - 1, expected_count);
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME void descend(int levels) {
    volatile char grown[levels % 7 * 100 + 1];
    grown[0] = 0;
    if (levels)
        descend(levels - 1);
    else
        walk_here();
    grown[0]++;
}

TEST(test_frames_of_varying_size_are_walked_to_the_root) {
    descend(300);
    assert_int_equal(walk.stack.end, WALK_WHOLE);
    assert_true(walk.stack.depth > 300);
    assert_callers_are_libgccs();
}

TEST(test_a_stack_over_the_limit_keeps_its_leaf_end) {
    descend(USER_FRAMES_MAX + 50);
    assert_int_equal(walk.stack.end, WALK_TOO_DEEP);
    assert_int_equal(walk.stack.depth, USER_FRAMES_MAX);
    assert_callers_are_libgccs();
}

static void on_signal(__attribute__((unused)) int number) {
    walk_here(); // NOLINT(bugprone-signal-handler): the signal is raised, not asynchronous
    KEEP_FRAME();
}

TEST(test_a_signal_on_another_stack_is_walked_through) {
    static char alternate[1 << 17];
    stack_t before;
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, &before);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    sigaltstack(&before, NULL);
    assert_in_range(walk.saved.sp, (uint64_t)alternate, (uint64_t)alternate + sizeof(alternate));
    assert_int_equal(walk.stack.end, WALK_WHOLE);
    assert_callers_are_libgccs();
}

TEST(test_equal_stacks_have_one_hash_and_others_another) {
    uint64_t hashes[3];
    for (volatile int i = 0; i < 3; i++) {
        descend(i / 2);
        hashes[i] = walk.stack.hash;
    }
    assert_int_equal(hashes[0], hashes[1]);
    assert_int_not_equal(hashes[1], hashes[2]);
}

TEST(test_a_32_bit_process_gives_its_leaf_alone) {
    segment = SEGMENT_USER_32;
    walk_here();
    segment = SEGMENT_USER_64;
    assert_int_equal(walk.stack.end, WALK_32_BIT);
    assert_int_equal(walk.stack.depth, 1);
}

TEST(test_a_pending_table_ends_the_walk_without_a_guess) {
    mappings.items[0].file.state = FILE_PENDING;
    walk_here();
    mappings.items[0].file.state = FILE_LOADED;
    assert_int_equal(walk.stack.end, WALK_TABLE_PENDING);
    assert_int_equal(walk.stack.depth, 1);
}

TEST(test_a_file_without_a_table_ends_the_walk_without_a_guess) {
    _Alignas(BLOCK_BYTES) uint64_t stack[BLOCK_BYTES / 8] = {[3] = (uint64_t)descend + 1};
    walk.saved = (struct saved_registers){
        .ip = (uint64_t)walk_here, .sp = (uint64_t)stack, .bp = (uint64_t)&stack[2], .syscall = -1};
    mappings.items[0].file.state = FILE_NO_TABLE;
    walk_whole();
    mappings.items[0].file.state = FILE_LOADED;
    assert_int_equal(walk.stack.end, WALK_NO_TABLE);
    assert_int_equal(walk.stack.depth, 1);
}

/* At each instruction of a function, and with the function at each place within a word. */
TEST(test_jit_code_keeps_its_caller_while_its_frame_is_made_and_unmade) {
    /* push %rbp; mov %rsp, %rbp; nop; pop %rbp; ret */
    static const uint8_t function[] = {0x55, 0x48, 0x89, 0xe5, 0x90, 0x5d, 0xc3};
    static const struct {
        unsigned ip, sp, bp; /* in the function, and in words of the stack */
    } states[] = {{0, 3, 6}, {1, 2, 6}, {4, 2, 2}, {5, 2, 2}, {6, 3, 6}};
    static _Alignas(BLOCK_BYTES) uint8_t code[BLOCK_BYTES];
    const uint64_t jit = (uint64_t)code;
    _Alignas(BLOCK_BYTES) uint64_t stack[BLOCK_BYTES / 8] = {
        [2] = (uint64_t)&stack[6], jit + 0x41, [6] = 0, jit + 0x81};
    VECTOR_PUSH(&mappings, (struct mapping){.start = jit, .end = jit + sizeof(code)});
    for (size_t start = 0; start < 8; start++) {
        memcpy(code + start, function, sizeof(function));
        for (size_t i = 0; i < LENGTH(states); i++) {
            walk.saved = (struct saved_registers){.ip = jit + start + states[i].ip,
                                                  .sp = (uint64_t)&stack[states[i].sp],
                                                  .bp = (uint64_t)&stack[states[i].bp],
                                                  .syscall = -1};
            walk_whole();
            assert_int_equal(walk.stack.depth, 3);
            assert_int_equal(frame_address(1), jit + 0x40);
            assert_int_equal(frame_address(2), jit + 0x80);
        }
    }
    mappings.count--;
}

TEST(test_code_without_a_file_is_walked_by_frame_pointer) {
    const uint64_t jit = 0x10000;
    VECTOR_PUSH(&mappings, (struct mapping){.start = jit, .end = jit + 0x1000});
    _Alignas(BLOCK_BYTES) uint64_t stack[BLOCK_BYTES / 8] = {
        [2] = (uint64_t)&stack[6], jit + 0x21, [6] = 0, jit + 0x31};
    walk.saved = (struct saved_registers){
        .ip = jit + 0x10, .sp = (uint64_t)stack, .bp = (uint64_t)&stack[2], .syscall = -1};
    walk.process = 77;
    walk_whole();
    mappings.count--;
    assert_int_equal(walk.stack.end, WALK_NO_ROW);
    assert_int_equal(walk.stack.depth, 3);
    for (size_t depth = 0; depth < 3; depth++)
        assert_int_equal(walk.stack.frames[depth], frame_pack(TAG_JIT, jit + 0x10 * (depth + 1)));
    assert_int_equal(walk.stack.process, 77);
}

static uint64_t random_state = 1;

static uint64_t random_word(void) {
    return random_state = hash_mix(random_state, 0x5bd1e995);
}

/* Return addresses, pointers into the stack, and noise. */
static uint64_t plausible_word(const uint64_t *stack, size_t words) {
    const struct mapping *mapping = &mappings.items[random_word() % mappings.count];
    uint64_t choices[] = {mapping->start + random_word() % (mapping->end - mapping->start),
                          (uint64_t)&stack[random_word() % words], random_word()};
    return choices[random_word() % 5 / 2];
}

static int walk_garbage(int rounds) {
    static uint64_t stack[512];
    int deepest = 0;
    for (int round = 0; round < rounds; round++) {
        for (size_t i = 0; i < LENGTH(stack); i++)
            stack[i] = plausible_word(stack, LENGTH(stack));
        walk.saved =
            (struct saved_registers){.ip = stack[0], .sp = (uint64_t)stack, .bp = stack[1]};
        walk_whole();
        assert_true(walk.stack.end < WALK_END_COUNT && walk.stack.depth <= USER_FRAMES_MAX);
        for (size_t depth = 0; depth < walk.stack.depth; depth++)
            assert_true(walk.stack.frames[depth] == FRAME_UNKNOWN ||
                        walk_find_mapping(&walk, frame_address(depth)));
        deepest = MAX(deepest, walk.stack.depth);
    }
    return deepest;
}

TEST(test_a_garbage_stack_gives_only_addresses_of_code) {
    assert_true(walk_garbage(5000) > 4);
}

/* A table can be replaced under a walk, when another file takes its place. */
TEST(test_a_garbage_table_is_read_within_bounds) {
    for (size_t at = 0; at < tables.size; at += 1 + random_word() % 16)
        ((uint8_t *)tables.bytes)[at] = random_word();
    assert_true(walk_garbage(5000) > 1);
}

int main(void) {
    memory_fd = open("/proc/self/mem", O_RDONLY);
    backtrace(expected, 1); /* loads libgcc */
    dl_iterate_phdr(map_object, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_of_varying_size_are_walked_to_the_root),
        cmocka_unit_test(test_a_stack_over_the_limit_keeps_its_leaf_end),
        cmocka_unit_test(test_a_signal_on_another_stack_is_walked_through),
        cmocka_unit_test(test_equal_stacks_have_one_hash_and_others_another),
        cmocka_unit_test(test_a_32_bit_process_gives_its_leaf_alone),
        cmocka_unit_test(test_a_pending_table_ends_the_walk_without_a_guess),
        cmocka_unit_test(test_a_file_without_a_table_ends_the_walk_without_a_guess),
        cmocka_unit_test(test_jit_code_keeps_its_caller_while_its_frame_is_made_and_unmade),
        cmocka_unit_test(test_code_without_a_file_is_walked_by_frame_pointer),
        cmocka_unit_test(test_a_garbage_stack_gives_only_addresses_of_code),
        cmocka_unit_test(test_a_garbage_table_is_read_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
