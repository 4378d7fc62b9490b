#include "indexer/arch/arch.h"
#include "unit.h"

#define PLACE(code) arch_probe_place(cursor_over(code, sizeof(code) - 1))

static void check(struct probe_place place, int skip, int arguments, int jump) {
    assert_int_equal(place.skip, skip);
    assert_int_equal(place.arguments, arguments);
    assert_int_equal(place.jump, jump);
}

TEST(test_a_probe_moves_on_to_the_first_push_or_branch) {
    check(PLACE("\x41\x54"), 0, 3, 0);                         /* push %r12 */
    check(PLACE("\xf3\x0f\x1e\xfa\x55"), 4, 3, 0);             /* endbr64; push %rbp */
    check(PLACE("\x48\x85\xff\x74\x13"), 3, 3, 0);             /* test %rdi,%rdi; je */
    check(PLACE("\xf3\x0f\x1e\xfa\xe9\0\1\0\0"), 4, 3, 0x109); /* endbr64; jmp */
}

TEST(test_it_tells_which_arguments_are_lost_on_the_way) {
    check(PLACE("\x48\x89\xfa\x55"), 3, 2, 0);             /* mov %rdi,%rdx */
    check(PLACE("\x31\xf6\x55"), 2, 1, 0);                 /* xor %esi,%esi */
    check(PLACE("\x48\x83\xef\x10\x55"), 4, 0, 0);         /* sub $0x10,%rdi */
    check(PLACE("\x49\x89\xff\x48\x89\xf8\x55"), 6, 3, 0); /* to %r15 and %rax */
}

TEST(test_it_passes_nothing_that_moves_the_stack_or_is_not_known) {
    check(PLACE("\x48\x83\xec\x08\x55"), 0, 0, 0); /* sub $8,%rsp */
    check(PLACE("\x48\xf7\xe6\x55"), 0, 0, 0);     /* mul %rsi, which writes %rdx */
    check(PLACE("\xe8\0\0\0\0\x55"), 0, 0, 0);     /* call */
    check(PLACE("\x48\x89\xf8\xc3\x55"), 0, 0, 0); /* ret, and the next function */
    check(PLACE("\x48\x85"), 0, 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_probe_moves_on_to_the_first_push_or_branch),
        cmocka_unit_test(test_it_tells_which_arguments_are_lost_on_the_way),
        cmocka_unit_test(test_it_passes_nothing_that_moves_the_stack_or_is_not_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
