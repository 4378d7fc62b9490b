#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void log_line(int priority, int error, const char *format, ...) {
    if (priority == LOG_DEBUG && !getenv("LOOKBACK_DEBUG"))
        return;

    int saved_errno = errno;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    for (unsigned char *at = (unsigned char *)message; *at; at++) {
        /* U+0080 to U+009F, the second set of controls, are two bytes in UTF-8. */
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = '?';
    }
    fprintf(stderr, "%s: %s%s%s%s\n", program_invocation_short_name,
            priority == LOG_WARNING ? "warning: " : "", message, error ? ": " : "",
            error ? strerror(-error) : "");
    errno = saved_errno;
}
