#include "client/query/snapshot.h"

#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "client/cli/times.h"
#include "client/debuginfo/debuginfo.h"
#include "client/formats/input.h"

#define JOIN_THE_GROUP "use sudo, or join the group \"lookback\""

int source_call_failed(const struct protocol_call *call, int error) {
    if (call->connected)
        return log_refusal(error == -EACCES ? ERROR_UNAVAILABLE : error, "the daemon at %s: %s",
                           call->socket, call->problem);
    const char *remedy = error == -EACCES || error == -EPERM
                             ? JOIN_THE_GROUP
                             : "start the daemon with \"systemctl start lookbackd\", name its "
                               "--socket, or read a store with --dir";
    return log_refusal(ERROR_UNAVAILABLE, "cannot connect to %s: %s (%s)", call->socket,
                       strerror(-error), remedy);
}

static struct span range_resolve(const struct range *range, int64_t end_ns) {
    end_ns = range->until_ns ?: MAX(end_ns, range->since_ns);
    return (struct span){range->since_ns ?: MAX(end_ns - range->last_ns, 0), end_ns};
}

static int open_daemon(struct snapshot *snapshot, const struct query *query) {
    snapshot->reader = reader_new();
    snapshot->asked = range_resolve(&query->range, clock_ns(CLOCK_REALTIME));
    struct protocol_call call = {.socket = query->source.socket};
    struct protocol_query request = {
        .since_ns = snapshot->asked.start_ns,
        .until_ns = MAX(snapshot->asked.end_ns, snapshot->asked.start_ns + 1),
        .parts = query->parts,
    };
    int error = protocol_query(&call, &request, reader_add_file, snapshot->reader);
    if (error < 0)
        return source_call_failed(&call, error);
    snapshot->held = (struct span){request.held_start_ns, request.held_end_ns};
    return 0;
}

static struct span on_last_day(struct span range, struct span held) {
    int days = 0;
    while (held.end_ns && time_days_earlier(range.start_ns, days) >= held.end_ns)
        days++;
    return (struct span){time_days_earlier(range.start_ns, days),
                         time_days_earlier(range.end_ns, days)};
}

static int open_directories(struct snapshot *snapshot, const struct query *query) {
    snapshot->reader = reader_new();
    VECTOR_FOREACH(directory, &query->source.dirs) {
        int error = reader_add_directory(snapshot->reader, *directory);
        if (error == -EACCES)
            return log_refusal(ERROR_UNAVAILABLE, "cannot read %s: %s (" JOIN_THE_GROUP ")",
                               *directory, strerror(-error));
        if (error == -ENODATA)
            return log_refusal(error,
                               "%s is not a store: --dir takes the folder that holds profiles/, "
                               "such as /var/lib/lookback",
                               *directory);
        if (error == -ENOTDIR)
            return log_refusal(error, "%s is not a folder (read a file with --input)", *directory);
        if (error < 0)
            return log_errno(error, "cannot read %s", *directory);
    }
    snapshot->held = reader_extent(snapshot->reader);
    snapshot->asked =
        range_resolve(&query->range, snapshot->held.end_ns ?: clock_ns(CLOCK_REALTIME));
    if (query->range.undated && snapshot->asked.start_ns >= snapshot->held.end_ns) {
        snapshot->asked = on_last_day(snapshot->asked, snapshot->held);
        if (!query->range.until_ns)
            snapshot->asked.end_ns = MAX(snapshot->asked.end_ns, snapshot->held.end_ns);
    }
    return 0;
}

static int open_inputs(struct snapshot *snapshot, const struct query *query, unsigned detail) {
    struct input_options options = {
        .kind = __builtin_ctz(query->parts),
        .event = query->source.event,
        .span_ns = detail & DETAIL_SPANS ? NS_PER_S : 0,
    };
    snapshot->input = profile_new();
    VECTOR_FOREACH(path, &query->source.inputs) {
        int error = input_read(*path, &options, snapshot->input);
        if (error < 0)
            return error;
    }
    return 0;
}

int snapshot_open(const struct query *query, unsigned detail, struct snapshot **ret) {
    AUTO(snapshot) *snapshot = NEW(struct snapshot);
    int error = query->source.inputs.count ? open_inputs(snapshot, query, detail)
                : query->source.dirs.count ? open_directories(snapshot, query)
                                           : open_daemon(snapshot, query);
    if (error < 0)
        return error;
    *ret = MOVE(snapshot);
    return 0;
}

void snapshot_free(struct snapshot *snapshot) {
    if (!snapshot)
        return;
    reader_free(snapshot->reader);
    profile_free(snapshot->input);
    free(snapshot);
}

static struct profile *select_from(const struct profile *from, const struct selection *selection) {
    struct profile *selected = profile_new();
    profile_merge(selected, from, selection);
    return selected;
}

static struct profile *read_selection(struct snapshot *snapshot, const struct selection *selection,
                                      struct coverage *ret_coverage) {
    return snapshot->input ? select_from(snapshot->input, selection)
                           : reader_read(snapshot->reader, selection, ret_coverage);
}

/* --match and --exclude must see the frames that debug files add, so they come last. */
static int read_with_debuginfo(struct snapshot *snapshot, const struct selection *selection,
                               const string_list *folders, struct coverage *ret_coverage,
                               struct profile **ret) {
    struct selection first = *selection;
    first.detail |= DETAIL_STACKS | DETAIL_ADDRESSES | DETAIL_THREADS;
    first.matches.count = first.excludes.count = 0;
    AUTO(profile) *profile = read_selection(snapshot, &first, ret_coverage);
    AUTO(search) *search = search_new(profile, folders);
    debuginfo_add(profile, search, MODULE_ANY);

    struct selection second = SELECTION_ALL;
    second.detail = selection->detail;
    second.matches = selection->matches;
    second.excludes = selection->excludes;
    *ret = select_from(profile, &second);
    return 0;
}

int snapshot_read(struct snapshot *snapshot, const struct query *query, struct span range,
                  unsigned detail, struct coverage *ret_coverage, struct profile **ret) {
    struct selection selection = query->filters;
    selection.since_ns = snapshot->input ? INT64_MIN : range.start_ns;
    selection.until_ns = snapshot->input ? INT64_MAX : range.end_ns;
    /* A text file holds what it holds: the default kind should not hide it. */
    selection.parts = snapshot->input && !query->kind_given ? PARTS_ALL : query->parts;
    selection.detail = detail;
    if (query->debuginfo)
        return read_with_debuginfo(snapshot, &selection, &query->debug_dirs, ret_coverage, ret);
    *ret = read_selection(snapshot, &selection, ret_coverage);
    return 0;
}
