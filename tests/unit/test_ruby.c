/* Ruby's parts that need no process: the names of functions, and the reasons of waits. */
#include <string.h>

#include "base/buffer.h"
#include "bpf/abi/ruby.h"
#include "profiles.h"
#include "runtimes/runtime.h"
#include "unit.h"

static struct source_function describe(uint64_t head, const char *const *texts) {
    AUTO_BUFFER words = {0};
    buffer_uint(&words, head, 8);
    for (; *texts; texts++) {
        buffer_uint(&words, strlen(*texts) | 1ULL << 32, 8);
        buffer_append(&words, *texts, strlen(*texts));
        buffer_uint(&words, 0, -words.size % 8);
    }
    struct source_function function;
    ruby_runtime.describe_code((const __u64 *)words.bytes, words.size / 8, &function);
    return function;
}

TEST(test_a_method_has_its_class_unless_that_is_anonymous) {
    static const char *const cases[][4] = {
        {"total", "/srv/cart.rb", "Shop::Cart", "Shop::Cart#total (cart.rb)"},
        {"rescue in block in größe", "a.rb", "Ärmel", "rescue in block in Ärmel#größe (a.rb)"},
        {"<=>", "a.rb", "Cart", "Cart#<=> (a.rb)"},
        {">>", "", "Integer", "Integer#>>"},
        {"block in <class:A>", "a.rb", "Cart", "block in <class:A> (a.rb)"},
        {"<top (required)>", "a.rb", "Kernel", "<top (required)> (a.rb)"},
        {"total", "a.rb", "#<Class:0x00007f3a40003000>::Cart", "total (a.rb)"},
        {"total", "a.rb", "some variable", "total (a.rb)"},
        {"total", "a.rb", "", "total (a.rb)"},
        {"_views__form_erb__2597036600743467974_39480", "f.erb", "", "_views__form_erb (f.erb)"},
        {"block in _index_erb___201999558186506_394", "i.erb", "", "block in _index_erb (i.erb)"},
        {"_cache__1_2", "a.rb", "", "_cache__1_2 (a.rb)"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        CLEANUP(source_function_clear)
        struct source_function code = describe(1, LIST(cases[i][0], cases[i][1], cases[i][2]));
        assert_string_equal(code.name, cases[i][3]);
    }
}

TEST(test_a_singleton_method_has_a_dot_and_its_lines) {
    CLEANUP(source_function_clear)
    struct source_function code =
        describe(70000 | RUBY_SINGLETON_METHOD, LIST("build", "/srv/cart.rb", "Cart"));
    assert_string_equal(code.name, "Cart.build (cart.rb)");
    assert_string_equal(code.file, "/srv/cart.rb");
    assert_int_equal(source_function_line(&code, 3), 70003);
}

#define WORKER "block (2 levels) in Puma::ThreadPool#spawn_thread (thread_pool.rb)_[j];"
#define AWAITS "Thread::ConditionVariable#wait_[j];Thread::Mutex#sleep_[j];rb_mutex_sleep;"

TEST(test_a_wait_is_known_by_the_innermost_method) {
    static const struct {
        const char *stack;
        enum reason seen, reason;
    } cases[] = {
        {WORKER AWAITS "pthread_cond_wait", REASON_CONDITION, REASON_IDLE},
        {WORKER AWAITS "ppoll", REASON_POLL, REASON_IDLE},
        {WORKER AWAITS "[GVL];pthread_cond_wait", REASON_CONDITION, REASON_LOCK},
        {WORKER "Pool#take (a.rb)_[j];" AWAITS "ppoll", REASON_POLL, REASON_CONDITION},
        {WORKER "IO#wait_readable_[j];ppoll", REASON_POLL, REASON_POLL},
        {"Monitor#synchronize_[j];ppoll", REASON_POLL, REASON_LOCK},
        {"Monitor#synchronize_[j];block in f (a.rb)_[j];pthread_cond_wait", REASON_CONDITION,
         REASON_CONDITION},
        {"Process.waitpid_[j];ppoll", REASON_POLL, REASON_CHILD},
        {"Kernel#sleep_[j];handle_mm_fault_[k]", REASON_FAULT, REASON_FAULT},
        {"start@/libruby.so;wait@/libruby.so;pthread_cond_timedwait", REASON_CONDITION,
         REASON_IDLE},
        {"start@/libruby.so;begin@/libruby.so;acquire@/libruby.so;pthread_cond_timedwait",
         REASON_CONDITION, REASON_CONDITION},
        {"work@/ruby/gems/grpc.so;pthread_cond_timedwait", REASON_CONDITION, REASON_CONDITION},
        {"timer_thread_func;epoll_wait", REASON_POLL, REASON_POLL},
    };
    AUTO(profile) *profile = profile_new();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        uint32_t stack = add_stack(profile, cases[i].stack);
        assert_string_equal(reason_names[ruby_runtime.explain_wait(profile, stack, cases[i].seen)],
                            reason_names[cases[i].reason]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_method_has_its_class_unless_that_is_anonymous),
        cmocka_unit_test(test_a_singleton_method_has_a_dot_and_its_lines),
        cmocka_unit_test(test_a_wait_is_known_by_the_innermost_method),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
