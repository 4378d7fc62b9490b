#include "indexer/locations.h"

#include <limits.h>
#include <xxhash.h>

#include "index/demangle.h"

struct locations *locations_new(struct cursor request) {
    struct locations *locations = NEW(struct locations);
    VECTOR_PUSH(&locations->scopes, (struct scope){0});
    VECTOR_RESERVE(&locations->lookups, cursor_left(&request) / sizeof(uint64_t));
    while (cursor_left(&request))
        VECTOR_PUSH(&locations->lookups, (struct lookup){.address = cursor_u64(&request)});
    return locations;
}

void locations_free(struct locations *locations) {
    if (!locations)
        return;
    free(locations->lookups.items);
    free(locations->scopes.items);
    free(locations);
}

static struct lookup *lookup_from(const struct locations *locations, uint64_t address) {
    struct lookup *lookups = locations->lookups.items;
    return lookups + FIRST_WHERE(i, locations->lookups.count, lookups[i].address >= address);
}

struct lookups locations_in(const struct locations *locations, struct range range) {
    return (struct lookups){lookup_from(locations, range.start),
                            lookup_from(locations, MAX(range.start, range.end))};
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

static void lookup_write(struct writer *writer, const struct lookup *lookup,
                         const struct scope *scopes) {
    struct location chain[INLINE_DEPTH_MAX] = {
        {scopes[lookup->scope].symbol, lookup->file, lookup->line}};
    size_t depth = lookup->scope || lookup->file;
    for (const struct scope *scope = &scopes[lookup->scope]; scope->caller;
         scope = &scopes[scope->caller]) {
        depth = MIN(depth + 1, INLINE_DEPTH_MAX);
        chain[depth - 1] =
            (struct location){scopes[scope->caller].symbol, scope->call_file, scope->call_line};
    }

    buffer_uleb(writer->output, depth);
    while (depth--) {
        if (string_begin(writer, NULL, chain[depth].function))
            demangle(chain[depth].function ?: "", "", writer->output);
        path_write(writer, lookup->folder ?: "", chain[depth].file ?: "");
        buffer_uleb(writer->output, chain[depth].line);
    }
}

void locations_write(const struct locations *locations, enum lines_state state,
                     struct buffer *output) {
    struct writer writer = {.output = output};
    buffer_uint(output, state, 1);
    VECTOR_FOREACH(lookup, &locations->lookups)
        lookup_write(&writer, lookup, locations->scopes.items);
    table_clear(&writer.numbers);
}
