/* The perf events that run the sampling programs on each CPU. */
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "capture/internal.h"

/* Returns the event's descriptor, which holds the program too: a BPF link would take a second one.
 * The event has no buffer and asks for no sample fields: with PERF_SAMPLE_PERIOD, the program would
 * run at every page fault. */
static int event_attach(const struct capture *capture, const struct bpf_program *program,
                        unsigned cpu, uint64_t event, uint64_t period) {
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = PERF_TYPE_SOFTWARE,
        .config = event,
        .sample_period = period,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = true,
        /* Only a recording of the whole host includes the interrupts of an idle CPU. */
        .exclude_idle = capture->cgroup || capture->programs->rodata->settings.probes.follows_pids,
    };
    AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) < 0 ||
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return -errno;
    return MOVE_FD(fd);
}

static void sampler_close(struct sampler *sampler) {
    if (sampler->open) {
        fd_cleanup(&sampler->clock_fd);
        fd_cleanup(&sampler->faults_fd);
    }
    *sampler = (struct sampler){0};
}

/* Uprobes need samples for the measure of their cost. Where none are needed, an event that never
 * fires still shows whether the CPU is online. */
static uint64_t clock_event(const struct capture *capture, unsigned cpu) {
    const struct probe_options *probes = capture->options.probes;
    bool is_wanted = !probes || probes->samples_cpu || probe_options_have_uprobes(probes);
    return is_wanted && !cpu_state_of(capture, cpu)->is_left_out ? PERF_COUNT_SW_CPU_CLOCK
                                                                 : PERF_COUNT_SW_DUMMY;
}

static int sampler_open(struct capture *capture, unsigned cpu) {
    const struct programs *programs = capture->programs;
    AUTO_CLOSE int clock_fd =
        event_attach(capture, programs->progs.lb_sample, cpu, clock_event(capture, cpu),
                     programs->rodata->settings.sample_period_ns);
    if (clock_fd < 0)
        return clock_fd;
    int faults_fd = -1;
    if (capture->options.faults &&
        (faults_fd = event_attach(capture, programs->progs.lb_fault, cpu, PERF_COUNT_SW_PAGE_FAULTS,
                                  FAULT_PERIOD)) < 0)
        return faults_fd;
    capture->samplers[cpu] =
        (struct sampler){.open = true, .clock_fd = MOVE_FD(clock_fd), .faults_fd = faults_fd};
    return 0;
}

/* An event dies with its CPU, and stays dead when the CPU returns: its enabled time stops. */
static bool sampler_is_alive(struct sampler *sampler) {
    struct {
        uint64_t count, enabled_ns;
    } reading;
    if (!sampler->open || read(sampler->clock_fd, &reading, sizeof(reading)) != sizeof(reading) ||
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

/* Setting the period lifts the throttle. This comes just after a sample, so the timer's phase
 * hardly moves. */
void sampler_restart(struct capture *capture, unsigned cpu) {
    uint64_t period_ns = capture->programs->rodata->settings.sample_period_ns;
    if (cpu < capture->possible_cpus && capture->samplers[cpu].open)
        ioctl(capture->samplers[cpu].clock_fd, PERF_EVENT_IOC_PERIOD, &period_ns);
}

void samplers_close(struct capture *capture) {
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
        sampler_close(&capture->samplers[cpu]);
    free(MOVE(capture->samplers));
}

unsigned capture_cpus(const struct capture *capture) {
    unsigned count = 0;
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
        count += capture->samplers[cpu].open;
    return count;
}
