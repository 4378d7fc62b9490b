/* The perf events that run the sampling programs on each CPU. */
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "capture/internal.h"

/* Returns the event's descriptor, which the link owns. The event has no buffer and asks for no
 * sample fields: with PERF_SAMPLE_PERIOD, the program would run at every page fault. */
static int event_attach(struct bpf_program *program, unsigned cpu, uint64_t event, uint64_t period,
                        struct bpf_link **ret) {
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = PERF_TYPE_SOFTWARE,
        .config = event,
        .sample_period = period,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = true,
    };
    AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return -errno;
    *ret = bpf_program__attach_perf_event(program, fd);
    return *ret ? MOVE_FD(fd) : -errno;
}

static void sampler_close(struct sampler *sampler) {
    bpf_link__destroy(sampler->clock);
    bpf_link__destroy(sampler->faults);
    *sampler = (struct sampler){0};
}

static int sampler_open(struct capture *capture, unsigned cpu) {
    struct sampler *sampler = &capture->samplers[cpu];
    const struct programs *programs = capture->programs;
    int r = sampler->clock_fd =
        event_attach(programs->progs.lb_sample, cpu, PERF_COUNT_SW_CPU_CLOCK,
                     programs->rodata->settings.sample_period_ns, &sampler->clock);
    if (r >= 0 && capture->options.faults)
        r = event_attach(programs->progs.lb_fault, cpu, PERF_COUNT_SW_PAGE_FAULTS, FAULT_PERIOD,
                         &sampler->faults);
    if (r < 0)
        sampler_close(sampler);
    return r;
}

/* An event dies with its CPU, and stays dead when the CPU returns: its time stands still. */
static bool sampler_is_alive(struct sampler *sampler) {
    struct {
        uint64_t count, enabled_ns;
    } reading;
    if (!sampler->clock || read(sampler->clock_fd, &reading, sizeof(reading)) != sizeof(reading) ||
        reading.enabled_ns == sampler->enabled_ns)
        return false;
    sampler->enabled_ns = reading.enabled_ns;
    return true;
}

int samplers_update(struct capture *capture) {
    int error = 0;
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++) {
        if (sampler_is_alive(&capture->samplers[cpu]))
            continue;
        sampler_close(&capture->samplers[cpu]);
        int r = sampler_open(capture, cpu);
        if (r >= 0 || r == -ENODEV || error) /* -ENODEV is an offline CPU */
            continue;
        error = r;
        if (error != capture->sampler_error)
            log_errno(r, "cannot sample CPU %u (lookbackd --check tests this host)", cpu);
    }
    return capture->sampler_error = error;
}

void samplers_close(struct capture *capture) {
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
        sampler_close(&capture->samplers[cpu]);
    free(MOVE(capture->samplers));
}

unsigned capture_cpus(const struct capture *capture) {
    unsigned count = 0;
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
        count += capture->samplers[cpu].clock != NULL;
    return count;
}
