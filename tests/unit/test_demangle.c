#include <string.h>

#include "index/demangle.h"
#include "index/index.h"
#include "unit.h"

static void demangle_check(const char *symbol, const char *expected) {
    AUTO_BUFFER name = {0};
    demangle(symbol, "", &name);
    assert_string_equal((char *)name.bytes, expected);
}

TEST(test_cpp_loses_parameters_and_versions) {
    demangle_check("_ZNSt6vectorIiSaIiEE9push_backERKi",
                   "std::vector<int, std::allocator<int> >::push_back");
    demangle_check("_ZNSo5flushEv@@GLIBCXX_3.4", "std::ostream::flush");
    demangle_check("_ZN2db4scanEPKc.constprop.0.cold", "db::scan");
    demangle_check("_ZThn8_N2db5Table4sizeEv", "non-virtual thunk to db::Table::size()");
    /* Not Rust's, although it has the mark of a hash. */
    demangle_check("_ZN2db17hash_of_every_rowEv", "db::hash_of_every_row");
}

TEST(test_legacy_rust_loses_hashes_and_escapes) {
    demangle_check("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
    demangle_check("_ZN4core3fmt5write17h0123456789abcdefE.llvm.8842", "core::fmt::write");
    demangle_check("_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
                   "std::rt::lang_start::{{closure}}");
    demangle_check("_ZN36_$LT$T$u20$as$u20$core..any..Any$GT$7type_id17h0123456789abcdefE",
                   "<T as core::any::Any>::type_id");
}

TEST(test_rust_v0_loses_disambiguators) {
    demangle_check("_RNvNtCs4X4t9plMPHF_9addr2line4line5parse", "addr2line::line::parse");
    demangle_check("_RNvNtCs4X4t9plMPHF_9addr2line4line5parse.llvm.8842", "addr2line::line::parse");
    demangle_check("_RINvCs1234_6shapes7longestyEB2_", "shapes::longest::<u64>");
    demangle_check("_RNCNvCs1234_6shapes4main0B3_", "shapes::main::{closure#0}");
}

TEST(test_other_names_stay_as_they_are) {
    demangle_check("memcpy@GLIBC_2.2.5", "memcpy");
    demangle_check("_Zero", "_Zero");
    demangle_check("_R", "_R");
    demangle_check("example.org/mod@v1.2.0/pkg.(*T).Run", "example.org/mod@v1.2.0/pkg.(*T).Run");
}

TEST(test_name_that_doubles_with_each_part_is_cut) {
    AUTO_BUFFER symbol = {0};
    buffer_append(&symbol, "_Z1fI1pIiiE", strlen("_Z1fI1pIiiE"));
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++) {
        AUTO_FREE char *part = xasprintf("S0_IS%c_S%c_E", *digit, *digit);
        buffer_append(&symbol, part, strlen(part));
    }
    buffer_append(&symbol, "Evv", sizeof("Evv"));
    AUTO_BUFFER name = {0};
    demangle((char *)symbol.bytes, "", &name);
    assert_int_equal(name.size, FUNCTION_NAME_MAX + 1);
    assert_memory_equal(name.bytes, "f<p<int, int>, p<p<int, int>", 28);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cpp_loses_parameters_and_versions),
        cmocka_unit_test(test_legacy_rust_loses_hashes_and_escapes),
        cmocka_unit_test(test_rust_v0_loses_disambiguators),
        cmocka_unit_test(test_other_names_stay_as_they_are),
        cmocka_unit_test(test_name_that_doubles_with_each_part_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
