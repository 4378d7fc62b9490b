/* Any text as the time of --since and of --until. What is read must print as text that reads back.
 */
#include <string.h>

#include "base/units.h"
#include "client/cli/times.h"
#include "client/render/time_text.h"
#include "fuzz.h"

#define NOW_NS (INT64_C(1798515801) * NS_PER_S)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", false);
    AUTO_FREE char *text = xcalloc(size + 1, 1);
    memcpy(text, bytes, size);
    time_lacks_date(text);
    struct span range;
    if (!time_parse_range(text, NOW_NS, &range) && range.end_ns <= range.start_ns)
        abort();
    const int64_t starts_ns[] = {0, 1, NOW_NS - NS_PER_HOUR, INT64_C(4000000000) * NS_PER_S};
    for (size_t i = 0; i < LENGTH(starts_ns); i++) {
        int64_t ns, again_ns;
        if (time_parse(text, NOW_NS, starts_ns[i], &ns) || ns > NOW_NS)
            continue;
        if (time_parse(time_iso_text(ns).text, NOW_NS, 0, &again_ns) ||
            again_ns != ns - ns % NS_PER_MS)
            abort();
    }
    return 0;
}
