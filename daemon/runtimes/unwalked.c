/* Runtimes that have no walker. They are recognised only so that an answer can say what would name
 * their functions. */
#include "runtimes/runtime.h"

static void unwalked_describe_build(UNUSED struct image *image, struct runtime_build *build) {
    snprintf(build->report.problem, sizeof(build->report.problem), "its frames are not walked");
}

static char *unwalked_hint(const struct process_facts *facts) {
    return facts->has_perf_map ? NULL : xstrdup(facts->runtime->remedy);
}

#define UNWALKED(runtime_name, symbol, ...)                                                       \
    {                                                                                             \
        .name = runtime_name, .symbols = LIST(symbol), .describe_build = unwalked_describe_build, \
        .hint = unwalked_hint, __VA_ARGS__                                                        \
    }

const struct runtime unwalked_runtimes[UNWALKED_RUNTIMES] = {
    UNWALKED("perl", "perl_run",
             .remedy = "Perl's subroutines cannot be named. To profile them, run it with "
                       "\"perl -d:NYTProf\" (Devel::NYTProf)"),
    UNWALKED("luajit", "luaJIT_setmode",
             .remedy = "LuaJIT's Lua functions cannot be named. To profile them, run it with "
                       "\"luajit -jp\", or call require(\"jit.p\").start()"),
    UNWALKED("erlang", "erl_start", .may_have_perf_map = true,
             .remedy = "Erlang's and Elixir's functions are named only from a perf map. To have "
                       "one, start it with ERL_FLAGS=\"+JPperf map\" (OTP 25 or later)"),
    UNWALKED("dotnet", "coreclr_initialize", .may_have_perf_map = true,
             .remedy = ".NET's methods are named only from a perf map. To have one, start it with "
                       "DOTNET_PerfMapEnabled=1"),
};
