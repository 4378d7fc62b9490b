#include "privileges.h"

#include <errno.h>
#include <linux/securebits.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/log.h"
#include "base/memory.h"

/* Above this, Debian's and Ubuntu's kernels no longer accept CAP_PERFMON for perf events. */
#define PARANOID_PERFMON_MAX 2

#define PRIVILEGE(capability, purpose, essential) \
    { #capability, purpose, capability, essential }

static const struct privilege privileges[] = {
    PRIVILEGE(CAP_BPF, "load BPF programs", true),
    PRIVILEGE(CAP_PERFMON, "sample the CPUs and trace the scheduler", true),
    PRIVILEGE(CAP_SYS_PTRACE, "read the mappings and stacks of other users' processes", false),
    PRIVILEGE(CAP_DAC_READ_SEARCH, "read other users' binaries", false),
    PRIVILEGE(CAP_CHECKPOINT_RESTORE, "open deleted binaries and those in containers", false),
    /* Last, so that privileges_needed() can leave it off. */
    PRIVILEGE(CAP_SYS_ADMIN, "open perf events while kernel.perf_event_paranoid is above 2", true),
};

/* Root may be given a store in another user's folder, and hands files to a group that it is not
 * in. It owns the system's files anyway, so it would be no safer without these. */
static const int root_file_capabilities[] = {CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID};

long sysctl_number(const char *name, long absent) {
    AUTO_FREE char *path = xasprintf("/proc/sys/%s", name);
    return io_read_number(path, absent);
}

const struct privilege *privileges_needed(size_t *ret_count) {
    bool admin = sysctl_number("kernel/perf_event_paranoid", 0) > PARANOID_PERFMON_MAX;
    *ret_count = LENGTH(privileges) - !admin;
    return privileges;
}

static void capabilities_cleanup(cap_t *set) {
    cap_free(*set);
}

bool privilege_held(int capability) {
    CLEANUP(capabilities_cleanup) cap_t held = cap_get_proc();
    cap_flag_value_t value;
    return held && cap_get_flag(held, capability, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET;
}

static void keep_if_held(cap_t kept, int capability) {
    if (privilege_held(capability)) {
        cap_set_flag(kept, CAP_PERMITTED, 1, &capability, CAP_SET);
        cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, CAP_SET);
    }
}

int privileges_drop(uint64_t also_kept) {
    CLEANUP(capabilities_cleanup) cap_t kept = cap_init();
    if (!kept)
        return log_errno(-errno, "cannot drop capabilities");
    size_t count;
    const struct privilege *needed = privileges_needed(&count);
    for (size_t i = 0; i < count; i++)
        keep_if_held(kept, needed[i].capability);
    for (; also_kept; also_kept &= also_kept - 1)
        keep_if_held(kept, __builtin_ctzll(also_kept));
    for (size_t i = 0; i < LENGTH(root_file_capabilities) && geteuid() == 0; i++)
        keep_if_held(kept, root_file_capabilities[i]);

    /* Otherwise a program that root runs starts with all that root has. The ambient capabilities,
     * by which a service's programs would inherit, go with the empty inheritable set. */
    if (privilege_held(CAP_SETPCAP) &&
        cap_set_secbits(cap_get_secbits() | SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) < 0)
        return log_errno(-errno, "cannot set the secure bits");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || cap_set_proc(kept) < 0)
        return log_errno(-errno, "cannot drop capabilities");
    return 0;
}
