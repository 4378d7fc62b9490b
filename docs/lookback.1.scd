lookback(1)

# NAME

lookback - show what a host was doing, and waiting for, in any past range

# SYNOPSIS

*lookback* _COMMAND_ [_source_] [_selection_] [_options_]

*lookback record* [_options_] *-o* _DIR_ [*--* _COMMAND_...]

*lookback* [_COMMAND_] *--help*

*lookback* *--version*

# DESCRIPTION

*lookback* reads what *lookbackd*(8) or its own *record* has recorded. Every view takes the same
sources and the same selection, so a question can be narrowed in one view and
asked again in the next. But *events*, *stalls*, *why* and *stacks* need more than text
holds, and take no *--input*, *--kind* or *--by*; *stacks* has no range, and *annotate* no *--by*.

Results go to standard output. Standard error has one line on what the answer
rests on: the range really covered, its gaps, the share that was lost or is in
incomplete stacks, and the length below which waits were sampled. Hints on how to
get better stacks may follow it. A selection that matches nothing is no error:
*lookback* then says what the store does hold, and lists the values of each label that
matched nothing.

# SOURCE

*--socket* _PATH_
	Ask the daemon at _PATH_. The default source is the daemon at
	*$LOOKBACK_SOCKET*, or at _/run/lookback/socket_. Its answers include the
	open window, up to now. It serves root and the group *lookback*.

*--dir* _DIR_
	Read a state directory, with no daemon: _/var/lib/lookback_, a copy of it
	from another host, or what *save* or *record* wrote. Given several times, the stores
	merge, and a window that is in more than one counts once.

*--input* _FILE_
	Read folded text or the output of *perf script*, plain or compressed with
	zstd; *-* is standard input. Counts are kept as they are, and the file is
	read whole, whatever the range. Given several times, the files merge.

*--event* _NAME_
	The event to take from the output of *perf script*. Default: the first.

# SELECTION

## Range

A range is honoured to 10 ms wherever the store has the times of its samples. A wait
counts with its part in the range. The end is not part of the range, and a range that
is empty or reversed is an error.

Data that has aged, and that of release 1.0, has only sums. There a range widens to
whole windows or whole minutes, and a window that ended less than 0.1s after a second
counts as ending on that second. *save*, *push* and the counters of *top* always take
whole windows.

The two ends of a range that *lookback* prints select the same data when given
to *--since* and *--until*. They have milliseconds if they lie between seconds,
and the zone's offset if the local time is ambiguous. The answer changes only if
the store has: the open window goes on filling, and old windows merge into minutes.

*--last* _DURATION_
	The range's length, such as *90s*, *15min*, *1h30m* or *2d*. Default: 5m, or all
	that *record* wrote.

*--since* _TIME_
	Its start, in place of *--last*.

*--until* _TIME_
	Its end. Default: now, or with *--dir* the store's end.

*--at* _TIME_
	In place of those three, a range that is as precise as _TIME_. A date is that
	day, *14:05* that minute, and *14:05:30* that second. A time with a fraction
	of a second is the 100 ms around it, and *-10m* is the minute around it.

A _TIME_ is local unless it has a zone, and can be pasted from a log, a dashboard
or a pager, with any brackets around it:

[[ *14:05*, *14:05:30.250*, *"2:05 PM"*
:< The last such time, or the last in a *--dir*; after *--since*, the next
|  *"2026-12-25 14:05:30"*
:  The seconds, or the whole time, may be left out
|  *2026-12-25T14:05:30+01:00*, *20261225T130530Z*
:  ISO 8601
|  *"Dec 25 14:05:30"*
:  journalctl and syslog; in the last year that fits
|  *"Fri 2026-12-25 14:05:30 CET"*
:  systemctl; also as date, git, mail and Go write it
|  *"25/Dec/2026:14:05:30 +0100"*, *"2026/12/25 14:05:30"*
:  nginx and Apache
|  *"Dec 25, 2026 at 2:05 PM"*, *12/25/2026*, *25.12.2026*
:  Pagers and browsers
|  *-10m*, *"10m ago"*, *now-10m*
:  Before now
|  *now*, *today*, *"yesterday 14:05"*
:  A day alone is its midnight
|  *@1798207530*, *1798207530000*
:  Since 1970: seconds, or without *@* also milli-, micro- or nanoseconds

A zone is an offset, *UTC*, the local zone's abbreviation, or a common one that
has one meaning, such as *CET* or *PST*. What is ambiguous is refused, with the cause:
*01/02/2026*, *IST* outside India, Grafana's *now-1M*, a weekday that does not fit the
date, and a local time that the clocks skipped or showed twice.

An *--until* that is earlier in the day than *--since* is on the next day, as in
*--since 23:50 --until 00:10*. If the range would then be over 20 hours long, or over
12 and not yet finished, it counts as reversed, unless *--until* has a date.

## Kind

*--kind* *cpu*|*offcpu*|*wall*|*faults*|*goroutines*
	Time on a CPU (the default); time off it, blocked or runnable; both; page
	faults; or an estimate of the time for which goroutines were parked, which is on no
	thread. *--reason*, *--target*, *--no-idle*, *--wakers* and *--by* *reason*,
	*target* or *syscall* make *offcpu* the default.

*--kind* *alloc*|*leak*|*brk*|*mmap*|_PROBE_|*calls*
	In a store of *record*: bytes allocated; those still held at the end; bytes of
	growth; the calls of a tracepoint or probe, as it was given to *-e*; or those of
	all. Without *cpu*, the store's first kind is the default. *--by age* makes it
	*leak*, and *--by probe* *calls*. A kind that was not recorded is an error.

## Threads

Each takes a list with commas, and may be repeated. A thread must match one item
of every option given. A _GLOB_ has the wildcards of the shell.

*-p*, *--pid* _PID_,...
	Processes, by their id on the host.

*-t*, *--tid* _TID_,...
	Threads, by their id on the host.

*--comm* _GLOB_,...
	Processes by name, also the whole one where the kernel cut it, or by their script,
	main class or application.

*--thread* _GLOB_,...
	Threads by name.

*--user* _USER_,...
	Processes by their user's name or id.

*-u*, *--unit* _GLOB_,...
	Processes by systemd unit; *.service* may be left out.

*--cgroup* _PATH_,...
	Processes in a cgroup or below it; _/sys/fs/cgroup_ may be left out.

*--container* _NAME_,...
	Processes by their container's name or id, or the id's first 4 or more digits.

*--pod* _GLOB_,...
	Processes by their Kubernetes pod, as _NAME_ or _NAMESPACE_/_NAME_.

## Stacks

*--reason* _REASON_,...
	Waits by their reason: *lock*, *disk*, *network*, *pipe*, *fault*, *memory*,
	*gc*, *safepoint*, *stopped*, *runqueue*, *throttled* or *other*; or the usually
	idle *condition*, *poll*, *sleep*, *child* and *idle*.

*--target* _GLOB_,...
	Waits by what they were on, such as *tcp:10.0.0.7:5432*, *unix:/run/app.sock*,
	*file:/var/lib/\**, *pipe:*_INODE_ or *lock:*_SYMBOL_; _waits.md_ in the
	documentation has all the forms.

*--no-idle*
	Leave out the waits that are usually idle.

*--match* _REGEX_
	Only stacks with a frame that matches this extended regular expression. If
	it is repeated, a stack must match each.

*--exclude* _REGEX_
	Only stacks without such a frame.

*--debuginfo*
	Add inlined frames, source lines and missing names from the debug files to be
	found now: on this host, in the containers of the selected processes, and at
	*$DEBUGINFOD_URLS*. Only a file of the build that ran is used.

*--debug-dir* _DIR_
	The same, looking for binaries and debug files in _DIR_ first: by name, by
	path, or by build id in _DIR/.build-id_ or _DIR/usr/lib/debug/.build-id_. It
	may be repeated.

*--by* _LABEL_,...
	Group by *pid*, *thread*, *comm*, *parent*, *user*, *unit*, *container*, *pod*,
	*script*, *module*, *reason*, *target*, *syscall*, *probe* or *age*. In folded text and flame graphs
	the labels are leading frames. A container shows by its name, if that is known.

# COMMANDS

Every command has *-h*, *--help*. Those that print a table have *--json*; see
*JSON*. Tables fit the terminal by cutting long names and then leaving out
columns; in a pipe they are whole.

## status

Whether the daemon is recording; the range that it holds, with its gaps, and the part
of it in which samples and waits still have their times; the store's size, and how far
back it will reach at the present rate; the daemon's own cost; and its losses and
incomplete stacks, by cause, since it started. It exits with 0 only if the daemon is
ready and recording. With *--dir* it describes a store.

*--prometheus*
	Print the same as metrics named *lookback\_\**, for the textfile collector
	of node_exporter. If no daemon answers, *lookback_up* is 0.

## top

The host, and a row for each process, from the scheduler's exact counters.
Threads that exited in the range are included. *--by* takes one of *pid* (the
default), *thread*, *comm*, *parent*, *user*, *unit*, *container*, *pod* and *script*.

In the table, processes that lived for under a second count in the row of their nearest
ancestor that lasted. With *--pid*, and in JSON, each has its own row. In a fork storm,
past 10,000 threads in one window, processes that ran for less than 10 ms share a row
without a pid for each name, user and cgroup. A lasting process keeps all its threads.

The header has the host's CPU time, its available memory at the end, and its pressure:
the share of the time in which some task lacked a CPU, memory or I/O.

The counters are kept by window, so they cover each window that the range touches.
SELECTED and HOTTEST come from samples, and cover just the range. Where the two
differ, *top* prints both ranges.

[[ PROCESS
:< Its name, its script or application, and as *+*_N_ its brief descendants, of which those with one pid count once
|  CPU%, USER%, SYS%
:  Time on a CPU, where 100 is one CPU for the whole range
|  RUNNABLE
:  Time spent waiting for a CPU, summed over the row's threads
|  BLOCKED
:  Time spent waiting for anything else, summed likewise
|  THR
:  Threads seen
|  SWITCHES, MIGR
:  Context switches, and moves between CPUs
|  FAULTS, MAJOR
:  Page faults, and those that read from a disk
|  RSS, ANON
:  Resident memory when last measured, and the part that no file backs. It is measured at each window's end, and for a query
|  GROWTH
:  The change in RSS from the first measurement to the last
|  SELECTED
:  With a filter on stacks, the weight that it keeps
|  HOTTEST
:  The function with most of the row's samples of *--kind*

*--sort* _COLUMN_
	*cpu*, *user*, *system*, *runnable*, *blocked*, *switches*, *migrations*, *faults*,
	*rss*, *growth* or *selected*. The default follows the kind and the filters.

*-n*, *--limit* _N_
	Print _N_ rows, once; 0 for all. Default: 30.

*--once*
	Print once, also on a terminal.

*-d*, *--delay* _DURATION_
	The time between live updates, which keep to its multiples on the clock.
	Default: 2s.

On a terminal *top* is live, and shows the last 30s unless a range is given:

[[ *Up*, *Down*, *PgUp*, *PgDn*
:< Choose a row
|  *Enter*, *Right*
:  Open it: from process to threads to functions to callers
|  *Esc*, *Left*
:  Go back
|  *f*
:  The functions of all rows together
|  *k*
:  The next kind
|  *i*
:  Hide or show waits that are usually idle
|  *s*
:  The next order; in a tree, callers or callees
|  */*
:  Only rows with some text
|  *[*, *]*, *n*
:  Step back in time, forward, or to now
|  *+*, *-*
:  A longer or a shorter range
|  *?*, *q*
:  List the keys; quit

## events

What happened to processes, in order of time, each with its parent and its container or
unit:

- The start and the end of each process that lived for a second.
- An exit has its status. If it came within 90 seconds of SIGTERM, SIGINT or SIGQUIT,
  it has that signal's sender too.
- A kill has its signal and its sender. A kill for lack of memory says so.
- A briefer process is listed only if it failed, and three times a window at most for
  one program. Ten or more in a window are one line, under their lasting ancestor.

A window keeps 64 events of one program and 512 of one type, and standard error says if
there were more. *why* and *timeline* mention up to five events: those of the selection,
and the bad ends and restarts of the processes that woke it.

*-n*, *--limit* _N_
	Only the _N_ that matter most, with kills and failures first; 0 for all.
	Default: 40, or all in JSON.

## report

Ranks the functions of each process name. SELF is the share of the selection
spent in the function itself. TOTAL adds what it calls, and counts a stack once
however often the function recurs in it. TIME is that of the column sorted by.
Every wait ends in the scheduler, so a wait counts as the own time of the
innermost function outside the kernel and the C library. Bytes count likewise for
the function that called the allocator.

With *--by* it ranks the groups instead, each with its hottest function. For waits
it adds the number that ended, and their mean and longest length. An estimate has *~*
before it; with too few samples for one, the number recorded has *+* after it.

*--sort* *self*|*total*
	Default: *self*.

*-n*, *--limit* _N_
	Rows to show; 0 for all. Default: 30, and in a tree those with 1% of its root.

*--callers* _FUNCTION_
	The tree of what calls the function, down to the process. _FUNCTION_ is a
	name, or else a glob. Calls without a fork are drawn straight down.

*--callees* _FUNCTION_
	The tree of what it calls.

## annotate

*lookback annotate* _FUNCTION_ shows where in one function its weight lies: by source
line if debug symbols can be found, as by *--debuginfo*, and otherwise by
instruction. _FUNCTION_ is a name, or else a glob, and may be an inlined or an
interpreted function, with or without its file. Of several that match, the heaviest
is shown and the others are named.

Shares are of the function's total. TOTAL includes what a line calls, and SELF
only what is inlined there; IN names the heaviest function of either sort. A sample
often falls on the instruction after the one that took the time. Kernel functions
have neither lines nor instructions.

*--instructions*
	By instruction, even where lines are known. This needs *objdump*(1), and the
	binary that ran.

*--context* _N_
	Rows to show around each that has weight. Default: 4, and in JSON 0.

*--module* _GLOB_
	Take the function from the module with this path or file name, or whose build
	id starts with these 4 or more digits.

*--source-dir* _DIR_
	Look for source files in _DIR_ first, by ever shorter ends of their paths. It
	may be repeated.

## timeline

Charts the selection over time, as CPUs busy, threads waiting, or faults, bytes or calls a second.
Time that was not recorded is shaded. Below the chart, each of the five heaviest
process names, or groups of *--by*, has a line on a scale of its own. For each peak
a table gives its range, the group that rose most, and its hottest function then.

*--step* _DURATION_
	The length of a bar, from 100ms. The default fits the terminal. Where the
	store has only sums, each is spread evenly over its window or minute, and
	*timeline* says so. A chart that is too wide goes on in further strips.

*--peaks* _N_
	Peaks to explain, 9 at most. Default: 3.

*--memory*
	Chart the selected processes' resident memory, in steps of at least a window, and
	list the groups that grew most. Shared pages count in each process.

## flame

Draws a flame graph as one file, which needs no server and no network. A frame
is as wide as its share of the selection, and stands on its caller. Running is
warm, waiting is cool, and memory and counts are green; with *--kind wall* a frame is
split between warm and cool. Hues tell user, kernel, JIT and inlined frames
apart, and a function has the same colour in every graph. Neighbours that are too
narrow to draw become one pale frame, which can be zoomed into.

An SVG is a picture in any viewer. In a browser it shows details under the mouse,
zooms on a click, and searches by regular expression, with the share matched.

An HTML page adds a timeline to drag a range on, and a table of functions with
their callers and callees, weighed as by *report*. It holds every kind, and the idle waits: *--kind* and
*--no-idle* only choose what it shows first. Other filters limit what it holds.

*-o*, *--output* _FILE_
	Ends in *.svg* or *.html*. Default: an SVG on standard output.

*--format* *svg*|*html*
	Whatever the file is called.

*--title* _TEXT_
	The heading. The range and the selection are always shown beside it.

*--reverse*
	Merge stacks from their leaves, to see who calls the hottest functions.

*--icicle*
	Put the root at the top.

*--wakers*
	Above each wait, the stack that ended it.

In both, */* searches, ignoring case until the pattern has a capital, and *Esc*
undoes the zoom and then the search. The page has these keys too:

[[ Arrows, *Enter*, *Backspace*
:< Move among frames, rows or times; zoom in; zoom out
|  *1* to *9*
:  The kinds, in the order of their buttons
|  *p*, *w*
:  Choose a process; hide or show idle waits
|  *[*, *]*, *{*, *}*
:  Move the range; stretch it
|  *r*, *i*, *f*, *t*
:  Reverse; icicle; the table of functions; light or dark
|  *?*
:  List the keys

## diff

What grew and what shrank, per second recorded, from the largest growth to the
largest fall. A change that is spread too thinly over callees to show in any of them
follows, under the innermost function whose total shows it. Last come the stacks that
only one side has or, with *--kind goroutines*, all that changed by a quarter or more.

The selection applies to both sides, and with *--by* groups are compared in place of
functions. Text has no duration, so if either side is text, shares of the total are
compared.

A difference inside sampling noise is left out. The test allows for the number of
functions compared: two recordings of one steady load show any difference about
once in a thousand times, or less.

*--against* _DURATION_|_TIME_.._TIME_|_PATH_
	The same range that much earlier; another range; or all of a saved store or
	a text file. Required.

*--sort* *self*|*total*
	Compare the functions' own weight (the default), or with their callees.

*-n*, *--limit* _N_
	Show the _N_ largest changes; 0 for all. Default: 30.

*--all*
	Show differences inside sampling noise too.

*-o*, *--output* _FILE.svg_
	Draw a flame graph, in which red grew and blue shrank. It takes *--reverse*
	and *--icicle*.

*--folded*
	Print folded text with two counts, before and after, for flamegraph.pl. The
	first is scaled to the length of the second.

## stalls

Single stalls, in order of time. A stall is a wait, or an unbroken run of an event
loop, that was long for its thread; _waits.md_ in the documentation has the rules.
Each stall that overlaps the range is listed whole. The selection chooses the stalled
threads; their causes may be in any process. Goroutines stall too, by the rules in
_goroutines.md_.

[[ *START*
:< When it began. *why --at* takes this time
|  *LENGTH*
:  With a *+* if it had not ended when the data did, or 5 minutes after the range
|  *WHO*
:  The threads. *+2* counts those that stalled with them for another reason
|  *WHAT*
:  The wait's reason, or *running*, its target, and the program's own function
|  *CAUSE*
:  The end of the chain that *why* shows. "In part" means that it explains at most
   half of the stall

Stalls are one line if they overlap for half of the shorter one and have one cause.
That is a thread that stalled or is on their chains, the process that had the CPUs, or
a quota. Failing those, they must be the same wait of one program. An obstruction,
such as a lock or the disk, leads the line before a blocked event loop, and that before
a wait for an answer. A stall under half as long as the longest never leads.

Standard error says if stalls were not kept because too many came at once, and how much
of the range was recorded by release 1.0, which did not look for them.

*--min* _DURATION_
	Only lines in which a thread stalled for this long. No stall under 50 ms is
	recorded. Default: 100ms.

*-n*, *--limit* _N_
	Only the _N_ longest; 0 for all. Default: 20, or all in JSON.

## why

What the selected threads waited for, and on whom. It prints how their time splits
into running, runnable and blocked; then deadlocks; then the range's worst stall, if one
lasted 100 ms; then the waits that matter. With *--at*, it explains the stalls that
overlap that time in their place, each whole. If there are none, it answers as for any
range, but a time with a fraction is not compared with the range before.

Idle threads are counted apart from that split. Each of them was active, which is
running or in a wait that is not idle, for under 1% of its time, and together they
have under 1% of all active time.

A wait is one reason at one place in one program, and for a lock, one lock. Each has its
total, its targets with their shares, its threads, its count, the longest and when that began, and its telling frames, from the
innermost. Under it is its chain: the thread that ended it, or that owns its mutex, and
what that thread did during the wait, followed for up to three steps. Up to three other
wakers follow, if they have 5% of the time. A waker has its unit, unless that is the
waiters' too. In a queue for a lock, each waiter's time goes to the threads that held the
lock during it, whoever woke the waiter in the end.

The waits of goroutines are ranked with those of threads, but are in no total of theirs.
Each has the number that were parked on average, and a lower bound on the longest wait,
in place of a count. The holder of their mutex is inferred.

Time waiting for a CPU has the processes that had the CPUs then. Throttled time has the
cgroup, and those of its processes that used the quota. "Usually" marks a share under
95%, "often" one of at most half, and "perhaps" one that rests on few samples. Of a
range over 10 minutes, a chain rests on the 10 minutes around the longest wait.

Where the evidence is thin, the chain ends and says why. JSON has this as *doubt*:

[[ *no_waker*
:< Most of the waiting has not ended, or its waker was not recorded
|  *short_waits*
:  The waits are under 4 ms, too short to see what happened during them
|  *no_times*
:  The data has only sums, and the waiting was not steady enough for those to show it
|  *few_records*
:  The records account for too little of the time
|  *long_chain*
:  The chain goes on after three steps
|  *no_holder*
:  Goroutines wait for a lock, and none was seen that is likely to hold it
|  *goroutine*
:  The waker was a goroutine that had been parked, so its thread shows nothing

Programs differ by process name, script and unit. The telling frames are the call
that blocked, the innermost and the outermost function of the libraries, and then the
program's own functions. Libraries are shared objects, installed packages and the
language's standard library; in Java, Go and Rust they are known by their names. An
ellipsis stands for library frames that are skipped, or for the rest of a run of
nameless frames. Waits from different functions of a program are listed apart, and
the frames shown hold for at least nine tenths of a wait's time.

A wait stands out if it lasts 50 ms in all, and either 2% of the range or a tenth of
its threads' active time. Time on a run queue must reach both shares, unless one such
wait lasted 50 ms. The waits of one process name and reason also count together.
Beside a wait ten times its size, one under 2% of the range is left out.

One cause takes one entry. A wait that is on an earlier wait's chain, or whose chain
ends in the same cause, is a line under that entry. An entry has four such lines at
most. In JSON, these waits are in *waits* like the others.

Waits whose reason is usually idle are folded into one line, unless they have grown
against the equally long range before. *--reason*, *--thread*, *--tid* and *--match*
show them all. The selection chooses the waiters; their causes may be in any process.

*-n*, *--limit* _N_
	Waits to explain; 0 for all. Each has its own entry, however small it is, as
	with the four filters above. Default: the 5 first causes among the waits that
	stand out. With *--at*, it also limits the stalls, to the 5 longest by default.

## stacks

Where each selected thread is now: its state, its reason, for how long, on what, and its
whole stack, from the innermost frame. No thread is stopped or traced. Equal stacks are
grouped, and idle ones come last. A thread that is running has the stack of its last
sample.

Parked goroutines are shown as the daemon last read them, about a second ago at most.
Those with work come before the threads, and the idle ones after.

A wait for a glibc mutex names the owner, by its tid on the host, and a cycle of
owners is reported as a deadlock. With *--dir* it shows the threads that were waiting
when the store ends.

## record

Records a command, running processes, a unit or the host into a store of its own, until
the duration, the end of those processes or Ctrl-C. It needs root, and no daemon. It
shows its progress on a terminal, and ends with a summary like that of *perf stat* and the
commands that show the result. Both go to standard error. It takes no source or selection.
_record.md_ in the documentation says what each event sees and costs.

The first operand begins the command, which is recorded with all that it starts. Beside
*-p*, *-u*, *--cgroup* or *-a*, it only sets the time.

*-o*, *--output* _DIR_
	A new or empty folder. Under *sudo*(8), it is given to the user who ran that.

*-e*, *--event* _EVENT_,...
	*cpu*, *offcpu* or *faults*, which together are the default; *alloc*, which also
	gives the kind *leak*; *brk* or *mmap*; a tracepoint such as *sched:sched_switch*;
	*kprobe:*_FUNCTION_; or *uprobe:*_FILE_*:*_FUNCTION_. It may be repeated, for up to 8
	tracepoints and probes. One that could deadlock or recurse is refused.

*--list* [_GLOB_]
	List the events, or those that match; a plain word matches anywhere in a name.
	Functions are listed for a _GLOB_ that starts with *kprobe:* or *uprobe:*_FILE_*:*.

*-p*, *--pid* _PID_,...
	Up to 1,024 processes, and those that they start.

*-u*, *--unit* _UNIT_
	A systemd unit that is running; *.service* may be left out.

*--cgroup* _PATH_
	A cgroup v2 directory, with or without its mount, and all below it.

*-a*, *--all*
	The whole host.

*-C*, *--cpu* _CPU_,...
	Only what happens on these CPUs, such as *0,2-3*. Alone, it implies *-a*.

*-F*, *--frequency* _HZ_
	CPU samples a second, up to 10000 or *max*. Default: 999, or 99 for a cgroup or the host.

*-d*, *--duration* _DURATION_
	Stop after so long, and send a command *SIGTERM*. Default: 10s with *alloc* or a
	uprobe and no command; otherwise none.

*--no-ptrace*
	Do not hold the command until its files are indexed and its uprobes attached.

## folded

Prints the selection as *FOLDED TEXT*.

*--count* *us*|*ms*|*samples*
	The unit of the counts. Default: *us*. For waits, *samples* is their number.

*--wakers*
	After each wait, the stack that ended it.

## save

Copies the windows of a range, with every kind and every process, to a store that
never expires, for *--dir* and *diff --against*.

*-o*, *--output* _DIR_
	Where to save. It is created if need be, and may hold earlier saves.

## export

Writes the selection for another tool. A pprof file has the modules' build ids,
and labels such as *comm*, *unit* and *reason*; *--debuginfo* adds source lines and
inlined frames. A speedscope file has the stacks of *folded*: first their sums, and
then each thread's in order of time. A file for the Firefox Profiler has each thread
on a timeline, with its samples, and its waits as markers. Its default *--kind* is
*wall*, and it takes no *--by*.

*-o*, *--output* _FILE_
	Default: standard output.

*--format* *pprof*|*speedscope*|*firefox*
	Needed unless the file ends in *.pb.gz* or *.pprof*, or for speedscope in
	*.json*.

*--wakers*
	For speedscope: after each wait, the stack that ended it.

## push

Follows a store and sends each window to a Pyroscope server, as one service for
each container or unit, until it gets SIGTERM or SIGINT. It sends every kind
unless *--kind* is given, and takes the filters on threads and stacks. A cursor on
disk lets it resume where it stopped. While the server fails, it waits and tries
again; a profile that the server will never take is counted and passed.

_lookback-push.service_ runs it under a user of its own, with the *OPTIONS=* of
_/etc/default/lookback-push_.

*--url* _URL_
	The server, such as *http://pyroscope:4040*. Required.

*--tenant* _ID_
	Sent as *X-Scope-OrgID*.

*--username* _NAME_, *--password-file* _FILE_
	Basic authentication. In place of the file, the service takes
	_/etc/credstore/lookback-push.password_.

*--token-file* _FILE_
	A bearer token. The service takes _/etc/credstore/lookback-push.token_.

*--ca-file* _FILE_
	Verify the server's certificate by these authorities, not the system's.

*--label* _NAME_=_VALUE_
	Add a label to every profile; 16 at most. *host* is the host's name unless
	it is given.

*--targets*
	Also send the label *target*, which has addresses and paths.

*--dir* _DIR_
	The store. Default: _/var/lib/lookback_.

*--cursor* _FILE_
	Default: one for each store, server and tenant in
	_$XDG_STATE_HOME/lookback_, or _~/.local/state/lookback_.

*--backfill* _DURATION_
	How far before the store's end a new cursor starts. Default: 1h.

*--once*
	Send what the store has, and exit; with 1 if the server keeps failing.

*--interval* _DURATION_
	The time between looks at the store. Default: 5s.

*--timeout* _DURATION_
	For one request. Default: 30s.

*--max-profile-size* _SIZE_, *--max-profile-samples* _N_
	Split a profile that is larger before compression, or has more stacks.
	Defaults: 1M and 16000.

# FOLDED TEXT

```
postgres;_start;main;fdatasync;__x64_sys_fdatasync_[k];schedule_[k];[wait:disk] 48210
```

A line is a process's name and its frames from root to leaf, then a space and a
count: microseconds, or the faults, bytes or calls of such a kind. Lines are sorted, and each
stack is there once.

[[ *\_[k]*, *\_[j]*, *\_[i]*, *\_[w]*
:< After a frame: kernel, JIT or interpreted, inlined, of the waker
|  *[libfoo.so+0x1a40]*
:  A function without a name, by its start
|  *[truncated]*
:  The stack did not reach its root
|  *[omitted]*
:  Frames left out, as for a process that is over its share of new stacks
|  *[parked 1s+]*
:  Goroutines with work in hand, which had been parked for a second or more
|  *[lost]*
:  Weight whose stack could not be kept
|  *[wait:*_REASON_*]*
:  Ends the stack of a wait
|  *--*
:  The waker's frames follow, from leaf to root, and then its name

In a name, *;* becomes *:*, and control characters and invalid UTF-8 become *?*.

# JSON

*--json*
	Print one object, with all rows unless *--limit* is given. Fields may be
	added in later versions, but none is renamed or removed.

*status* prints the daemon's own status object, with *store.gaps* added. Every other
object starts with:

[[ *kind*
:< As *--kind*; null for text
|  *unit*
:  Of the weights: *us*, *faults*, *bytes*, *calls*, or for text *count*
|  *start*, *end*
:  The range covered, in ISO 8601; also as *start_ns* and *end_ns*
|  *recorded_s*
:  The seconds of it that are in no gap
|  *gaps*
:  Each with the same four times
|  *total*
:  The weight selected

It goes on, by command:

*top*
	*host* has *cpus*, *switches*, and a *\_percent* for each of *user*, *system*,
	*idle*, *iowait*, *irq*, *softirq* and *steal*. *rows* have their labels, *threads*,
	*cpu_percent*, *cpu_us*, *user_us*, *system_us*, *runnable_us*, *blocked_us*,
	*voluntary_switches*, *involuntary_switches*, *migrations*, *minor_faults*,
	*major_faults*, *selected*, *hottest*, *hottest_percent* and *few_samples* (too few
	for that percentage); an interpreter's has *script*. *counters_by_window* is true
	except for text, and the common times are those of the counters. *samples* has the
	four times of what *total*, *selected* and *hottest* cover.

	A row also has *rss_bytes*, *anon_bytes*, *rss_growth_bytes* and *anon_growth_bytes*,
	each null if it was not measured; and a process has *parent*, *ppid* and, if *comm* is cut,
	*program*. By container, *container* is the id, beside *container_name* and *pod*. *host*
	also has *memory_bytes*, *available_bytes*, *least_available_bytes* and *pressure*, which has a
	*\_percent* for each of *cpu_some*, *memory_some*, *memory_full*, *io_some* and *io_full*.

*events*
	Of the common fields it has only the times, *recorded_s* and *gaps*. *events* have *time*,
	*time_ns*, *type* (*start*, *exit*, *signal*, *oom* or *burst*), *pid*, *ppid*, *comm*,
	*program*, *parent*, *user*, *script*, *unit*, *container*, *container_name*, *pod*,
	*duration_us* (of the process's life, or the burst), *status*, *processes* (in a burst),
	*signal*, *signal_name* and *sender*, whose *pid* is 0 for the kernel. *more_events* is the
	number left out. *why* and *timeline* have both fields too.

*report*
	*functions* have *process*, *function*, *module*, *space*, *self*, *total*,
	*self_percent* and *total_percent*. *callers* and *callees* are the same in the
	order of the tree, with *depth* in place of *process*. *groups* have their labels,
	*total*, *total_percent*, *count*, *hottest*, *few_samples* (too few to tell
	which is hottest) and, for waits, *longest_us*, *count_basis* and *records*, as in *why*.

*annotate*
	*function* has *name*, *module*, *build_id*, *self* and *total*, or is null. *lines*
	have *file*, *line*, *text*, *callee*, *self*, *total*, *self_percent* and
	*total_percent*; *instructions* have *address* too.

*timeline*
	*step_s*; *untimed_s*, the longest span that has only sums, or 0;
	*steps* with their times, *recorded_s*, *total*, *per_second* (both null
	in a gap) and the five heaviest *groups*; *peaks* with their times, *per_second*,
	*group*, *group_percent*, *function* and *function_percent*. With *--memory*, *kind*
	is *memory*; *steps* have *rss_bytes*, *anon_bytes* and *groups*; and *growth* has each
	*group* with the four fields of memory in *top*.

*diff*
	*against*, with the common fields of the earlier side; *measure*, which is
	*per_second* or *percent*; *changes*, *spread* and *stacks*, with what changed,
	*before*, *after*, *change* and *noise*.

*stalls*
	*stalls* have *start*, *start_ns*, *duration_us*, *ongoing*, *threads* (the one that
	leads the line first), *reason* (null for a run), *target* (null if it is not known),
	and *frames*, *stack*, *chain*, *cpus*, *doubt* and *goroutines* as in *why*. *more* is the least
	number that *--limit* left out, and *total* the sum of the durations.

*why*
	*stalls* are as above: the worst one, or with *--at* those of that time.
	*time* has *running*, *runnable* and *blocked*, and *reasons* the weight of each.
	*threads* are those selected, and *compared* tells whether the range before has data.
	*active* has *time*, *reasons* and *threads* again, without the idle threads.
	*waits* have *reason*, *total*, *count*, *longest_us*, *longest_start*,
	*longest_ongoing*, *before* (null with nothing to compare), *grown*, *threads*,
	*frames* (the telling ones), *stack*, *cause_of* (the number of an earlier wait
	whose chain has this one), *folded_under* (the number of the wait in whose entry
	the text shows it, or null), *chain*, *doubt* (why the chain ends before a cause, or
	null) and *followed*, the range that the chain rests on.
	*more* and *idle* sum up the rest. *count_basis* is *exact*,
	*estimate* or *few_samples*; with the last, rely only on *records*, the number of
	waits recorded. A step and an activity have *records* too, and *few_samples*, which is
	true if their *share* rests on too few. A wait or an activity has *targets*, each
	with *target* and *share*, and as *target* the one with over half of the time, or null.

	A wait's *goroutines* is null for threads. Otherwise it has their mean *count*, and
	*longest_s*, a lower bound. The wait's *threads* are then one for each process, with
	the *tid* 0, and its own *count* is 0. The totals above leave goroutines out: the
	answer's *goroutines* has their *total*, *more* and *idle*.

	A step of a *chain* has *link* (*waker*, *owner*, *timer*, *interrupt*, *outside* or
	*likely_holder*, which is inferred, for a mutex of Go or a global lock),
	*share*, *handed_on* (the waiters then woke each other), *peers* (the threads
	are the waiters), *deadlocked*, *threads*, *frames*, *stack* and *activity*, with
	*reason* (null for running), *share*, *frames* and *stack*. *activity* is null if it
	is not known. *other_wakers* have *link*, *share*, *threads*, *frames* and *stack*. A
	waker's *share* is of the time that has a waker or an owner. A wait or activity that
	lacked a CPU has *cpus*: *users*, and either the throttled *cgroup* or *count*,
	*idle*, *steal* and *outside*, in CPUs. With a *doubt*, *users* is empty.

	*deadlocks* have *since*, *duration_us*, *ongoing* and *threads*, these with
	*owner_tid*, *frames* and *stack*. Every thread has *pid*, *tid*, *comm* and *name*,
	and an interpreter's has *script*.

*stacks*
	In place of the common fields, *time* and *thread_count*. *deadlocks* are as in *why*.
	*groups* have *state*, *reason*, *target* and *targets* as in *why*, *syscall*, *deadlocked*, *stack*, *owner_tid*, *owner*
	and *threads*, these with *target*, *duration_us* and *at_least*, which is true if the wait
	began before the daemon. *goroutines* are groups too, with *process*, an estimated *count*,
	*reason*, *shortest_s* and *longest_s* (both lower bounds), *target*, *targets*, *stack*,
	*chain* and *doubt*.

# LIMITS

Input past a limit is refused, with a message that names the limit.

[[ The text of an *--input*, decompressed
:< 4 GiB
|  One line of it
:  1 MiB
|  Frames in one of its stacks
:  4,096
|  Its distinct names, call paths and samples together
:  32 million
|  The sum of its counts
:  10^18
|  Patterns of *--match*
:  60
|  Steps of a timeline
:  100,000
|  Samples and waits in an export by time; speedscope then gets only sums
:  2 million

# EXIT STATUS

[[ 0
:< Done, also if nothing was selected
|  1
:  Failed; for *status*, the daemon is not recording, or cannot store what it records
|  2
:  Bad usage
|  3
:  No daemon, or no permission

*record* exits with the status of its command, if that is not 0: 128 plus the signal that
killed it, 127 if it was not found, and 126 if it could not be run. One that *record* ended
after the duration counts as 0.

# ENVIRONMENT

*LOOKBACK_SOCKET*
	The default for *--socket*.

*DEBUGINFOD_URLS*
	Servers that *--debuginfo* and *annotate* ask for what this host lacks. See
	*debuginfod-find*(1) for their cache and time limits.

*NO_COLOR*
	If it is set and not empty, a terminal gets no colour. A pipe never does.

*COLUMNS*
	The width to fit tables and charts to, also in a pipe.

*TZ*
	The zone in which times are read and shown.

# EXAMPLES

Find a stall of last night, and its cause:

```
lookback stalls --last 12h --unit api
lookback why --at 03:41:25.3 --unit api
```

Find the minute, the process and the function, and what is new:

```
lookback timeline --last 1h
lookback top --since 14:02 --until 14:05
lookback report --since 14:02 --until 14:05 --unit api
lookback diff --since 14:02 --until 14:05 --unit api --against 1h
```

See which system calls a service waits in:

```
lookback report --unit postgresql@\* --by syscall
```

Find the function that leaks in a process:

```
sudo lookback record -e alloc -p 1234 -o leaks
lookback report --dir leaks --kind leak
```

Keep an incident, and read it elsewhere:

```
lookback save --since 14:00 --until 14:30 -o incident
lookback report --dir incident --last 30m
```

# SEE ALSO

*lookbackd*(8)
