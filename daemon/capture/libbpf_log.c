/* Condenses what libbpf says to the one line that explains a failure. The verifier's log alone can
 * be megabytes; $LOOKBACK_DEBUG shows it all. */
#include <string.h>

#include "capture/internal.h"

#define LOG_BEGIN "-- BEGIN PROG LOAD LOG --\n"
#define LOG_END "-- END PROG LOAD LOG --"
#define LOG_STATISTICS "\nprocessed "

/* libbpf's callback has no context. */
static char refusal[512], last_warning[256];

/* The verifier ends its log with the fault, and then a line of statistics. */
static void note_refusal(const char *message, char *log) {
    char program[64] = "";
    sscanf(message, "libbpf: prog '%63[^']", program);
    char *end = strstr(log, LOG_STATISTICS) ?: strstr(log, LOG_END) ?: strchr(log, '\0');
    while (end > log && end[-1] == '\n')
        end--;
    *end = '\0';
    const char *newline = strrchr(log, '\n');
    snprintf(refusal, sizeof(refusal), "the kernel's verifier refused the program %s: %.400s",
             program, newline ? newline + 1 : log);
}

static int on_message(enum libbpf_print_level level, const char *format, va_list arguments) {
    AUTO_FREE char *message = NULL;
    if (level != LIBBPF_WARN || vasprintf(&message, format, arguments) < 0)
        return 0;
    if (getenv("LOOKBACK_DEBUG"))
        fputs(message, stderr);

    char *log = strstr(message, LOG_BEGIN);
    if (log)
        note_refusal(message, log + strlen(LOG_BEGIN));
    /* A failure is followed by lines that say only that the whole has failed too. */
    else if (!strstr(message, "failed to load"))
        snprintf(last_warning, sizeof(last_warning), "%.*s", (int)strcspn(message, "\n"), message);
    return 0;
}

void libbpf_log_begin(void) {
    *refusal = *last_warning = '\0';
    libbpf_set_print(on_message);
}

char *libbpf_log_explain(int error) {
    if (*refusal)
        return xstrdup(refusal);
    return xasprintf("cannot load the BPF programs: %s",
                     *last_warning ? last_warning : strerror(-error));
}
