#include "client/query/dataset.h"

#include <json-c/json.h>
#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "client/debuginfo/debuginfo.h"
#include "client/formats/input.h"
#include "client/query/local_time.h"

#define SPARSE_MARGIN_NS (5 * NS_PER_MINUTE)
#define JOIN_THE_GROUP "use sudo, or join the group \"lookback\""

int daemon_call_failed(const struct protocol_call *call, int error) {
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

struct span dataset_sparse_range(struct span range) {
    return (struct span){MAX(range.start_ns, SPARSE_MARGIN_NS) - SPARSE_MARGIN_NS,
                         MIN(range.end_ns, INT64_MAX - SPARSE_MARGIN_NS) + SPARSE_MARGIN_NS};
}

static int open_daemon(struct dataset *dataset, const struct query *query) {
    dataset->reader = reader_new();
    dataset->asked = range_resolve(&query->range, clock_ns(CLOCK_REALTIME));
    struct protocol_call call = {.socket = query->source.socket};
    struct span range =
        query->parts & PARTS_SPARSE ? dataset_sparse_range(dataset->asked) : dataset->asked;
    int error = protocol_query(&call, range, query->parts, reader_add_file, dataset->reader,
                               &dataset->held);
    return error < 0 ? daemon_call_failed(&call, error) : 0;
}

static struct span on_last_day(struct span range, struct span held) {
    int days = 0;
    while (held.end_ns && local_time_days_earlier(range.start_ns, days) >= held.end_ns)
        days++;
    return (struct span){local_time_days_earlier(range.start_ns, days),
                         local_time_days_earlier(range.end_ns, days)};
}

static int open_directories(struct dataset *dataset, const struct query *query) {
    dataset->reader = reader_new();
    VECTOR_FOREACH(directory, &query->source.dirs) {
        int error = reader_add_directory(dataset->reader, *directory);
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
    dataset->recorded = query->recorded;
    dataset->held = reader_extent(dataset->reader);
    dataset->asked = range_resolve(&query->range, dataset->held.end_ns ?: clock_ns(CLOCK_REALTIME));
    if (query->range.is_whole && dataset->held.end_ns)
        dataset->asked.start_ns = MIN(dataset->held.start_ns, dataset->asked.end_ns - 1);
    if (query->range.undated && dataset->asked.start_ns >= dataset->held.end_ns) {
        dataset->asked = on_last_day(dataset->asked, dataset->held);
        if (!query->range.until_ns)
            dataset->asked.end_ns = MAX(dataset->asked.end_ns, dataset->held.end_ns);
    }
    return 0;
}

static int open_inputs(struct dataset *dataset, const struct query *query, unsigned detail) {
    struct input_options options = {
        .kind = __builtin_ctz(query->parts),
        .event = query->source.event,
        .span_ns = detail & DETAIL_SPANS ? NS_PER_S : 0,
    };
    dataset->profile = profile_new();
    VECTOR_FOREACH(path, &query->source.inputs) {
        int error = input_read(*path, &options, dataset->profile);
        if (error < 0)
            return error;
    }
    return 0;
}

int dataset_open(const struct query *query, unsigned detail, struct dataset **ret) {
    AUTO(dataset) *dataset = NEW(struct dataset);
    int error = query->source.inputs.count ? open_inputs(dataset, query, detail)
                : query->source.dirs.count ? open_directories(dataset, query)
                                           : open_daemon(dataset, query);
    if (error < 0)
        return error;
    *ret = MOVE(dataset);
    return 0;
}

int dataset_open_threads(const struct query *query, int64_t *ret_recording_since_ns,
                         struct dataset **ret) {
    struct protocol_call call = {.socket = query->source.socket};
    struct json_object *status = NULL;
    int error = protocol_status(&call, &status);
    double recording_s = json_object_get_double(json_object_object_get(status, "recording_s"));
    int64_t since_ns = clock_ns(CLOCK_REALTIME) - (int64_t)(recording_s * NS_PER_S);
    json_object_put(status);
    AUTO(dataset) *dataset = NEW(struct dataset);
    dataset->reader = reader_new();
    if (error < 0 || (error = protocol_stacks(&call, reader_add_file, dataset->reader)) < 0)
        return daemon_call_failed(&call, error);
    dataset->held = reader_extent(dataset->reader);
    *ret_recording_since_ns = since_ns;
    *ret = MOVE(dataset);
    return 0;
}

void dataset_free(struct dataset *dataset) {
    if (!dataset)
        return;
    reader_free(dataset->reader);
    profile_free(dataset->profile);
    free(dataset);
}

static struct profile *read_selection(struct dataset *dataset, const struct selection *selection,
                                      struct coverage *ret_coverage) {
    return dataset->reader ? reader_read(dataset->reader, selection, ret_coverage)
                           : profile_select(dataset->profile, selection);
}

struct profile *dataset_read_hooked(struct dataset *dataset, const struct query *query,
                                    struct span range, unsigned detail,
                                    const struct stack_hooks *hooks,
                                    struct coverage *ret_coverage) {
    if (!query->debuginfo) {
        struct selection selection = query_selection(query, range, detail);
        selection.hooks = hooks;
        return read_selection(dataset, &selection, ret_coverage);
    }

    /* --match and --exclude must see the frames that debug files add, so they come last. */
    struct query first = QUERY_WITH(query, .drop_filters = FILTERS_FRAME);
    struct query last =
        QUERY_WITH(query, .parts = PARTS_ALL, .drop_filters = FILTERS_ALL & ~FILTERS_FRAME);
    unsigned finer = detail | DETAIL_STACKS | DETAIL_ADDRESSES | DETAIL_THREADS;
    struct selection selection = query_selection(&first, range, finer);
    AUTO(profile) *profile = read_selection(dataset, &selection, ret_coverage);
    AUTO(search) *search = search_new(profile, &query->debug_dirs);
    debuginfo_add(profile, search, MODULE_ANY);
    selection = query_selection(&last, SPAN_ALL_TIME, detail);
    selection.hooks = hooks;
    return profile_select(profile, &selection);
}

struct profile *dataset_read(struct dataset *dataset, const struct query *query, struct span range,
                             unsigned detail, struct coverage *ret_coverage) {
    return dataset_read_hooked(dataset, query, range, detail, NULL, ret_coverage);
}
