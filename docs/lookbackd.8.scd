lookbackd(8)

# NAME

lookbackd - record where every thread spends its time, running or waiting

# SYNOPSIS

*lookbackd* [*--config* _FILE_] [*--check*] [*--*_SETTING_ _VALUE_]...

# DESCRIPTION

*lookbackd* samples every CPU, the waits of every thread and page faults, unwinds
their stacks in the kernel, and keeps the counts on disk for *lookback*(1) to query.
It also reads the parked goroutines of Go programs. Profiled programs need no frame pointers, flags or restart.

It runs in the foreground and logs to standard error. SIGTERM or SIGINT writes the
open window and ends it. It needs x86-64 and Linux 6.1.36 or later with BTF, and
refuses 6.2 and 6.3 before 6.3.10, which BPF can lock up.

# OPTIONS

*--config* _FILE_
	Read settings from _FILE_ instead of _/etc/lookback.conf_.

*--check*
	Test the kernel, BTF, namespaces, capabilities, system calls, sysctls,
	settings and paths, and have the kernel verify and load the BPF programs.
	Print a line for each with a remedy for what is wrong, and exit. A _note_ or
	a _warning_ leaves the status 0; _FAILED_ makes it 1. Run it as root. It
	records and changes nothing, and may run beside the service.

*-h*, *--help*
	Show the options and their defaults.

*--version*
	Show the version.

# SETTINGS

Each is both a flag and a key in the file; a flag wins. A _DURATION_ has units, as in
*90s*, *1h30m* or *7d*. A _SIZE_ is bytes, or has *K*, *M*, *G* or *T*, in powers of 1024.

*--state-dir* _DIR_
	Where profiles are kept. Default: _/var/lib/lookback_.

*--socket* _PATH_
	Where *lookback* connects. Default: _/run/lookback/socket_.

*--cgroup* _PATH_
	Record only the tasks in this cgroup v2 directory or below it. Nothing else
	is unwound or opened, and a waker from elsewhere is *[outside]*. It must exist
	at the start, and is then followed by its path: when it or a parent is made
	anew, as at a service's restart, it is recorded from the first moment. While it
	does not exist, *lookback status* says so and fails. Default: the whole host.

*--frequency* _HZ_
	CPU samples a second on each CPU, from 1 to 10000. The timer runs a little
	slower, at 98.618 Hz for 99, so that no job whose period is a fraction or a
	multiple of a second stays in step with it. A loop whose turns all happen to
	last one period of the timer is still seen at the same few places for as long
	as that holds. A sample weighs the timer's true period. At several thousand
	hertz a sample of a deep stack can outlast that period, above all in a virtual
	machine. The kernel then skips the next sample, and CPU time reads too low.
	Default: 99.

*--window* _DURATION_
	How often counts are written, from 1s to 5m. The scheduler's counters are by
	window, and a crash loses the open one. Default: 10s.

*--retain* _DURATION_
	How much history is kept. This is recorded time, so neither a wrong clock nor
	a host that was off expires anything. Default: 7d.

*--max-size* _SIZE_
	The most that the state directory may hold, caches included. The oldest detail
	and the oldest history give way. It also sets each process's share: one whose
	new stacks would fill half of it in a day has them shortened, with *[omitted]*
	for the missing frames, and *lookback status* names it. Default: 64M for each
	CPU, and at least 1G.

*--faults* *yes*|*no*
	Record the stacks that cause page faults. Default: yes.

*--targets* *yes*|*no*
	Store what each wait was on: the addresses of peers, the paths of files, and
	locks. The reasons of waits are the same either way. Default: yes.

*--wait-budget* _N_
	Waits unwound a second on each CPU. Beyond it short waits are sampled more
	thinly; totals stay right, and a wait of a second is never missed. Half of it
	may go to waits of 50 ms or more, which are then exact. Default: 50.

*--count-entries* _N_
	Entries in the kernel's count maps, which are drained every 2 seconds and when
	half full. What does not fit is reported as *[lost]*. Default: 0, which suits
	the number of CPUs.

*--unwind-size* _SIZE_
	The most kernel memory for unwind tables. It is taken as they need it, 1M at a
	time, and given back when their files go out of use. At this bound the least
	used files give way to busier ones. Default: 0, which is a sixteenth of the
	host's memory, from 16M to 256M.

*--compact-length* _DURATION_, *--compact-after* _DURATION_
	Windows are gathered into files of this length once they are this old, and
	lose no detail. On the way they are in files a fifth as long. A length of *0s*
	turns this off. Defaults: 5m, 0s.

*--coarsen-length* _DURATION_, *--coarsen-after* _DURATION_, *--coarsen-step* _DURATION_
	Those files are gathered into files of this length once they are that long
	past, and still lose nothing. At the age of *coarsen-after* they are coarsened:
	they give up the times of their samples and waits, and keep one weight for each
	step. With *auto* that happens only for room; see *WHAT A FULL STORE KEEPS*. A
	length of *0s* turns all this off, and a step of *0s* the coarsening. Defaults:
	1h, auto, 1m.

# WHAT A FULL STORE KEEPS

Every sample and recorded wait keeps its time for as long as the store has room. This
detail takes several times the disk of weights by the minute. When the store is nearly
full, it keeps these, in order of importance:

. The last 24 hours, at least by the minute.
. The detail of as many of those hours as fit in half of the store, newest first.
. Older history, by the minute.

The hour that is being recorded is never coarsened. Stalls and the evidence of their
causes keep their times until they expire with the rest of their windows.
*lookback status* shows how far back the times reach.

# CONFIGURATION FILE

UTF-8 text of at most 64 KiB, with a _key_ *=* _value_ on each line of up to 199 bytes.
*#* or *;* starts a comment at the start of a line or after a space. A value may be
quoted, and a *[lookbackd]* heading is optional. An unknown key is an error. The file
is read once, at the start.

```
retain = 14d
max-size = 8G    # /var has room
```

# WHEN THE DISK FAILS

While the disk is full, read-only or frozen, recording and queries go on, and
*lookback status* exits with 1. Windows wait in memory, compressed, and are written
when it recovers. Past 6M and 1M for each CPU, the oldest of them are dropped. A
frozen disk is reported once a window has waited for 10 seconds, and the daemon
cannot exit before the thaw.

A folder that is deleted is made again, as is the whole state directory. The service
may not make that itself, so it exits and systemd does; the few windows that were
still in memory are lost.

# THE SERVICE

_lookbackd.service_ runs as the user *lookback*, with no network, a read-only view of
the system, at most one CPU and 2 GiB. To let someone query it:

```
adduser NAME lookback
```

To move the store or change a limit, use *systemctl edit lookbackd*:

```
[Service]
# with state-dir = /srv/lookback, which the user lookback owns
ReadWritePaths=/srv/lookback
MemoryMax=4G
```

After *meson install*, rather than the package, start it with:

```
systemd-sysusers && systemctl enable --now lookbackd
```

# CAPABILITIES

Once its programs are attached, the daemon keeps only these, and passes none on.

*CAP_BPF*, *CAP_PERFMON*
	To sample and trace. It does not start without them.

*CAP_SYS_PTRACE*, *CAP_DAC_READ_SEARCH*, *CAP_CHECKPOINT_RESTORE*
	To open the binaries and read the stacks of other users' processes.

*CAP_SYS_ADMIN*
	Only while *kernel.perf_event_paranoid* is above 2, as it is by default on
	Debian and Ubuntu. Set it to 2 and restart, and this one is dropped.

Started as root, it also keeps the capabilities to write and hand over any file.

# EXIT STATUS

*0*
	Stopped by a signal, or *--check* found nothing that prevents recording.

*1*
	The host cannot record, another daemon has the store or the socket, or the
	service's state directory was deleted.

*2*
	A bad flag or configuration line, which the message names.

# ENVIRONMENT

*LOOKBACK_DEBUG*
	If set, log in more detail. That includes the verifier's whole log when the
	kernel refuses a program.

# FILES

_/etc/lookback.conf_
	Settings. May be absent.

_/var/lib/lookback/profiles/_{cpu,offcpu,faults,goroutines}_/_\*.folded.zst
	The history. *zstdcat* of any file prints folded stacks.

_/run/lookback/socket_
	For queries. It and the history are for root and the group *lookback* alone.

# SEE ALSO

*lookback*(1), *systemd.exec*(5), *capabilities*(7)
