#include "indexer/locations.h"

#include <limits.h>
#include <xxhash.h>

#include "index/demangle.h"

struct locations *locations_new(struct cursor request) {
    struct locations *locations = NEW(struct locations);
    VECTOR_PUSH(&locations->scopes, (struct scope){0});
    VECTOR_RESERVE(&locations->spots, cursor_left(&request) / sizeof(uint64_t));
    while (cursor_left(&request))
        VECTOR_PUSH(&locations->spots, (struct spot){.address = cursor_u64(&request)});
    return locations;
}

void locations_free(struct locations *locations) {
    if (!locations)
        return;
    free(locations->spots.items);
    free(locations->scopes.items);
    free(locations);
}

static struct spot *spot_from(const struct locations *locations, uint64_t address) {
    size_t low = 0, high = locations->spots.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (locations->spots.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return locations->spots.items + low;
}

struct spots locations_in(const struct locations *locations, struct range range) {
    return (struct spots){spot_from(locations, range.start),
                          spot_from(locations, MAX(range.start, range.end))};
}

struct writer {
    struct buffer *output;
    struct table numbers; /* of the strings written, by where their parts lie in memory */
};

/* True if the string's text has to follow. */
static bool string_begin(struct writer *writer, const void *first, const void *second) {
    const void *parts[] = {first, second};
    struct table_entry *entry = table_insert(&writer->numbers, XXH3_64bits(parts, sizeof(parts)));
    buffer_uleb(writer->output, entry->number);
    if (entry->number)
        return false;
    entry->number = writer->numbers.count;
    return true;
}

static void path_write(struct writer *writer, const char *folder, const char *file) {
    if (!string_begin(writer, folder, file))
        return;
    /* libdw puts some files in their folder already, which shows only if that is absolute. */
    size_t length = strlen(folder);
    bool is_whole = !*file || *file == '/' || !length ||
                    (strncmp(file, folder, length) == 0 && file[length] == '/');
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s%s", is_whole ? "" : folder, is_whole ? "" : "/", file);
    buffer_append(writer->output, path, strlen(path) + 1);
}

static void spot_write(struct writer *writer, const struct spot *spot, const struct scope *scopes) {
    struct location chain[INLINE_DEPTH_MAX] = {
        {scopes[spot->scope].symbol, spot->file, spot->line}};
    size_t depth = spot->scope || spot->file;
    for (const struct scope *scope = &scopes[spot->scope]; scope->caller;
         scope = &scopes[scope->caller]) {
        depth = MIN(depth + 1, INLINE_DEPTH_MAX);
        chain[depth - 1] =
            (struct location){scopes[scope->caller].symbol, scope->call_file, scope->call_line};
    }

    buffer_uleb(writer->output, depth);
    while (depth--) {
        if (string_begin(writer, NULL, chain[depth].function))
            demangle(chain[depth].function ?: "", "", writer->output);
        path_write(writer, spot->folder ?: "", chain[depth].file ?: "");
        buffer_uleb(writer->output, chain[depth].line);
    }
}

void locations_write(const struct locations *locations, enum lines_state state,
                     struct buffer *output) {
    struct writer writer = {.output = output};
    buffer_uint(output, state, 1);
    VECTOR_FOREACH(spot, &locations->spots)
        spot_write(&writer, spot, locations->scopes.items);
    table_clear(&writer.numbers);
}
