/* shares MILLISECONDS: five functions take 30, 10, 5, 20 and 35% of that much CPU time. Prints the
 * nanoseconds that each call path took. */
#include "workload.h"

#define ROUNDS 20

static int64_t percent_ns;
static int64_t parse_ns, lex_ns, check_ns, emit_ns, link_ns;

FRAME void lex(void) {
    lex_ns += burn_ns(10 * percent_ns);
}

FRAME void parse(void) {
    parse_ns += burn_ns(30 * percent_ns);
    lex();
}

FRAME void check(void) {
    check_ns += burn_ns(5 * percent_ns);
}

FRAME void emit(void) {
    emit_ns += burn_ns(20 * percent_ns);
}

FRAME void compile(void) {
    parse();
    check();
    emit();
}

FRAME void relocate(void) {
    link_ns += burn_ns(35 * percent_ns);
}

int main(int argc, char **argv) {
    percent_ns = argument(argc, argv, 1) * NS_PER_MS / 100 / ROUNDS;
    for (int round = 0; round < ROUNDS; round++) {
        compile();
        relocate();
    }
    printf("main;compile;parse %ld\nmain;compile;parse;lex %ld\nmain;compile;check %ld\n"
           "main;compile;emit %ld\nmain;relocate %ld\ntotal %ld\n",
           parse_ns, lex_ns, check_ns, emit_ns, link_ns, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
