#include "record/interruptions.h"

#include "base/memory.h"
#include "base/units.h"

struct interruptions interruptions_begin(void) {
    int64_t since_boot_ns = clock_ns(CLOCK_BOOTTIME);
    return (struct interruptions){.suspended_ns = since_boot_ns - clock_ns(CLOCK_MONOTONIC),
                                  .boot_time_ns = clock_ns(CLOCK_REALTIME) - since_boot_ns};
}

static void note(struct interruption *interruption, int64_t length_ns, int64_t now_ns) {
    if (llabs(length_ns) >= NS_PER_S)
        *interruption = (struct interruption){interruption->count + 1, length_ns, now_ns};
}

void interruptions_check(struct interruptions *interruptions, int64_t due_ns) {
    struct interruptions present = interruptions_begin();
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    note(&interruptions->stalls, now_ns - due_ns, now_ns);
    note(&interruptions->suspends, present.suspended_ns - interruptions->suspended_ns, now_ns);
    note(&interruptions->clock_steps, present.boot_time_ns - interruptions->boot_time_ns, now_ns);
    interruptions->longest_delay_ns = MAX(interruptions->longest_delay_ns, now_ns - due_ns);
    interruptions->suspended_ns = present.suspended_ns;
    interruptions->boot_time_ns = present.boot_time_ns;
}
