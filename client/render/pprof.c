#include "client/render/pprof.h"

#include <string.h>
#include <xxhash.h>
#include <zlib.h>

#include "base/log.h"
#include "base/table.h"
#include "base/units.h"
#include "client/analysis/arena.h"
#include "client/analysis/weights.h"
#include "client/render/pprof.pb-c.h"
#include "profile/estimates.h"

/* A sample type. The last one written is the default. */
struct column {
    const char *type, *unit;
    unsigned kinds; /* the samples that it counts */
    int64_t scale;  /* of their totals; 0 to add their counts instead */
};

struct encoder {
    const struct profile *profile;
    const struct pprof_options *options;
    VECTOR(struct column) columns;

    struct arena arena; /* has the messages */
    VECTOR(char *) strings;
    VECTOR(Pprof__Mapping *) mappings;
    VECTOR(Pprof__Function *) functions;
    VECTOR(Pprof__Location *) locations;
    VECTOR(Pprof__Sample *) samples;
    /* From a key, explained where each is used, to an id or a message. */
    struct table string_ids, mapping_ids, function_ids, location_ids, labels;

    VECTOR(uint32_t) frames;        /* of the location being made */
    VECTOR(uint64_t) location_path; /* of the sample being made */
};

static void encoder_clear(struct encoder *encoder) {
    arena_clear(&encoder->arena);
    VECTOR_FREE(&encoder->columns);
    VECTOR_FREE(&encoder->strings);
    VECTOR_FREE(&encoder->mappings);
    VECTOR_FREE(&encoder->functions);
    VECTOR_FREE(&encoder->locations);
    VECTOR_FREE(&encoder->samples);
    VECTOR_FREE(&encoder->frames);
    VECTOR_FREE(&encoder->location_path);
    table_clear(&encoder->string_ids);
    table_clear(&encoder->mapping_ids);
    table_clear(&encoder->function_ids);
    table_clear(&encoder->location_ids);
    table_clear(&encoder->labels);
}

static int64_t string_id(struct encoder *encoder, const char *text) {
    size_t size = strlen(text) + 1;
    char **known = VECTOR_FOR_KEY(&encoder->strings, &encoder->string_ids, XXH3_64bits(text, size),
                                  arena_copy(&encoder->arena, text, size));
    return known - encoder->strings.items;
}

static int64_t name_id(struct encoder *encoder, uint32_t string) {
    return string_id(encoder, profile_string(encoder->profile, string));
}

/* Addresses are the file's own. A mapping over the whole address space tells pprof so. */
static Pprof__Mapping *mapping_of(struct encoder *encoder, uint32_t module) {
    struct table_entry *known = table_insert(&encoder->mapping_ids, module);
    if (!known->pointer) {
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;
        mapping.id = encoder->mappings.count + 1;
        mapping.memory_limit = UINT64_MAX;
        mapping.path = name_id(encoder, encoder->profile->modules.items[module].path);
        mapping.build_id = name_id(encoder, encoder->profile->modules.items[module].build_id);
        mapping.has_functions = true;
        known->pointer = arena_copy(&encoder->arena, &mapping, sizeof(mapping));
        VECTOR_PUSH(&encoder->mappings, known->pointer);
    }
    return known->pointer;
}

static Pprof__Line *line_new(struct encoder *encoder, int64_t name, int64_t file, uint32_t number) {
    struct table_entry *known = table_insert(&encoder->function_ids, (uint64_t)name << 32 | file);
    if (!known->number) {
        Pprof__Function function = PPROF__FUNCTION__INIT;
        function.id = known->number = encoder->functions.count + 1;
        function.name = name;
        function.file = file;
        VECTOR_PUSH(&encoder->functions, arena_copy(&encoder->arena, &function, sizeof(function)));
    }
    Pprof__Line line = PPROF__LINE__INIT;
    line.function_id = known->number;
    line.line = number;
    return arena_copy(&encoder->arena, &line, sizeof(line));
}

static Pprof__Location *location_new(struct encoder *encoder, uint32_t module, size_t lines) {
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = encoder->locations.count + 1;
    location.mapping_id = mapping_of(encoder, module)->id;
    location.n_lines = lines;
    location.lines = arena_allocate(&encoder->arena, lines, sizeof(*location.lines));
    VECTOR_PUSH(&encoder->locations, arena_copy(&encoder->arena, &location, sizeof(location)));
    return encoder->locations.items[location.id - 1];
}

/* The location of `frames`: inlined ones, leaf first, and then the one that holds them. */
static uint64_t location_of_frames(struct encoder *encoder) {
    const struct frame *frames = encoder->profile->frames.items;
    const uint32_t *chain = encoder->frames.items;
    size_t count = encoder->frames.count;
    struct table_entry *known =
        table_insert(&encoder->location_ids, XXH3_64bits(chain, count * sizeof(*chain)));
    if (known->number)
        return known->number;

    const struct frame *outer = &frames[chain[count - 1]];
    Pprof__Location *location = location_new(encoder, outer->module, count);
    Pprof__Mapping *mapping = mapping_of(encoder, outer->module);
    location->address = outer->address;
    mapping->has_inlined_frames |= count > 1;
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &frames[chain[i]];
        int64_t name = name_id(encoder, frame->name), file = name_id(encoder, frame->file);
        location->lines[i] = line_new(encoder, name, file, frame->line);
        mapping->has_files |= frame->file != 0;
        mapping->has_lines |= frame->line != 0;
    }
    return known->number = location->id;
}

/* A frame that is no function. */
static uint64_t location_of_name(struct encoder *encoder, const char *text) {
    int64_t name = string_id(encoder, text);
    struct table_entry *known = table_insert(&encoder->location_ids, name);
    if (!known->number) {
        Pprof__Location *location = location_new(encoder, 0, 1);
        location->lines[0] = line_new(encoder, name, 0, 0);
        known->number = location->id;
    }
    return known->number;
}

static void locations_add(struct encoder *encoder, const struct sample *sample,
                          Pprof__Sample *out) {
    const struct profile *profile = encoder->profile;
    encoder->location_path.count = 0;
    for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent) {
        const struct stack *node = &profile->stacks.items[at];
        VECTOR_PUSH(&encoder->frames, node->frame);
        if (profile->frames.items[node->frame].kind != FRAME_INLINED || !node->parent) {
            VECTOR_PUSH(&encoder->location_path, location_of_frames(encoder));
            encoder->frames.count = 0;
        }
    }

    /* pprof's views leave out a sample that has no frame. */
    const char *comm = sample_comm(profile, sample);
    if (!sample->stack || (encoder->options->few_series && comm[0]))
        VECTOR_PUSH(&encoder->location_path,
                    location_of_name(encoder, comm[0] ? comm : "[unknown]"));
    for (size_t i = encoder->options->by.count; i-- > 0;) {
        enum label label = encoder->options->by.labels[i];
        AUTO_FREE char *name =
            xasprintf("[%s:%s]", label_table[label].name, label_text(profile, sample, label).text);
        VECTOR_PUSH(&encoder->location_path, location_of_name(encoder, name));
    }
    out->n_location_ids = encoder->location_path.count;
    out->location_ids = arena_copy(&encoder->arena, encoder->location_path.items,
                                   out->n_location_ids * sizeof(uint64_t));
}

static Pprof__Label *label_of(struct encoder *encoder, const char *key, const char *text) {
    Pprof__Label label = PPROF__LABEL__INIT;
    label.key = string_id(encoder, key);
    label.text = string_id(encoder, text);
    struct table_entry *known =
        table_insert(&encoder->labels, (uint64_t)label.key << 32 | label.text);
    if (!known->pointer)
        known->pointer = arena_copy(&encoder->arena, &label, sizeof(label));
    return known->pointer;
}

static void labels_add(struct encoder *encoder, const struct sample *sample, Pprof__Sample *out) {
    const struct profile *profile = encoder->profile;
    Pprof__Label *found[LABEL_COUNT];
    if (sample->reason)
        found[out->n_labels++] = label_of(encoder, "reason", reason_names[sample->reason]);
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        if (encoder->options->few_series && label != LABEL_TARGET)
            continue;
        const struct label_info *info = &label_table[label];
        uint32_t value = label_value(profile, sample, label);
        /* Numbers go as text, since pprof would scale and round them. */
        if (info->name && value)
            found[out->n_labels++] =
                label_of(encoder, info->name,
                         info->is_number ? label_text(profile, sample, label).text
                                         : profile_string(profile, value));
    }
    out->labels = arena_copy(&encoder->arena, found, out->n_labels * sizeof(*found));
}

static void sample_add(struct encoder *encoder, const struct sample *sample) {
    Pprof__Sample out = PPROF__SAMPLE__INIT;
    out.n_values = encoder->columns.count;
    out.values = arena_allocate(&encoder->arena, out.n_values, sizeof(*out.values));
    for (size_t i = 0; i < out.n_values; i++) {
        const struct column *column = &encoder->columns.items[i];
        uint64_t value = column->scale ? sample->total * column->scale : sample->count;
        out.values[i] = column->kinds & (1U << sample->kind) ? (int64_t)value : 0;
    }
    locations_add(encoder, sample, &out);
    labels_add(encoder, sample, &out);
    VECTOR_PUSH(&encoder->samples, arena_copy(&encoder->arena, &out, sizeof(out)));
}

static void columns_choose(struct encoder *encoder) {
    const struct pprof_options *options = encoder->options;
    KIND_ROW_FOREACH(kind) {
        if (options->unitless || kind->parts & ~options->kinds)
            continue;
        if (kind->pprof_count_type && !options->few_series)
            VECTOR_PUSH(&encoder->columns,
                        (struct column){kind->pprof_count_type, "count", kind->parts, 0});
        VECTOR_PUSH(&encoder->columns, (struct column){kind->pprof_type,
                                                       kind_is_of_bytes(kind) ? "bytes"
                                                       : kind->unit           ? "count"
                                                                              : "nanoseconds",
                                                       kind->parts, kind->unit ? 1 : NS_PER_US});
    }
    if (!encoder->columns.count)
        VECTOR_PUSH(&encoder->columns, (struct column){"samples", "count", PARTS_OF_KINDS, 1});
}

static Pprof__ValueType *value_type_new(struct encoder *encoder, const struct column *column) {
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    type.type = string_id(encoder, column->type);
    type.unit = string_id(encoder, column->unit);
    return arena_copy(&encoder->arena, &type, sizeof(type));
}

/* What one sample stands for. A wait's is the length below which waits were sampled. */
static int64_t period_of(const struct profile *profile, const struct column *column) {
    int64_t period = 1;
    VECTOR_FOREACH(window, &profile->windows) {
        if (column->kinds == 1U << KIND_OFFCPU)
            period = MAX(period, (int64_t)window->threshold_us * NS_PER_US);
        else if ((column->kinds & 1U << KIND_CPU) && window->frequency_hz)
            return profile_cpu_period_ns(profile) ?: NS_PER_S / window->frequency_hz;
    }
    return period;
}

static void gzip(const struct buffer *plain, struct buffer *out) {
    enum {
        GZIP_WINDOW_BITS = 16 + MAX_WBITS,
        MEMORY_LEVEL = 8,
        STEP = 1 << 16
    };
    z_stream stream = {.next_in = plain->bytes};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        log_error("out of memory");
        abort();
    }
    int status;
    do {
        size_t left = plain->size - stream.total_in;
        stream.avail_in = MIN(left, GIB);
        stream.next_out = buffer_extend(out, stream.avail_out = STEP);
        status = deflate(&stream, left > GIB ? Z_NO_FLUSH : Z_FINISH);
        out->size -= stream.avail_out;
    } while (status == Z_OK);
    deflateEnd(&stream);
}

size_t pprof_encode(const struct profile *profile, const struct sample *samples, size_t count,
                    const struct pprof_options *options, struct buffer *out) {
    CLEANUP(encoder_clear) struct encoder encoder = {.profile = profile, .options = options};
    string_id(&encoder, "");
    columns_choose(&encoder);
    for (size_t i = 0; i < count; i++)
        sample_add(&encoder, &samples[i]);

    Pprof__Profile message = PPROF__PROFILE__INIT;
    message.columns =
        arena_allocate(&encoder.arena, encoder.columns.count, sizeof(*message.columns));
    VECTOR_FOREACH(column, &encoder.columns) {
        message.period_type = value_type_new(&encoder, column);
        message.period = period_of(profile, column);
        message.default_column = message.period_type->type;
        message.columns[message.n_columns++] = message.period_type;
    }
    message.start_ns = options->time.start_ns;
    message.duration_ns = options->time.end_ns - options->time.start_ns;
#define SET_REPEATED(field) \
    (message.field = encoder.field.items, message.n_##field = encoder.field.count)
    SET_REPEATED(samples);
    SET_REPEATED(mappings);
    SET_REPEATED(locations);
    SET_REPEATED(functions);
    SET_REPEATED(strings);

    AUTO_BUFFER plain = {0};
    pprof__profile__pack(&message,
                         buffer_extend(&plain, pprof__profile__get_packed_size(&message)));
    gzip(&plain, out);
    return plain.size;
}
