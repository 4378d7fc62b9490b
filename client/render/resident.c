#include "client/render/resident.h"

struct unit_text bytes_text(uint64_t bytes) {
    struct unit_text out = {"0"};
    const char *unit = "KMGTPE";
    double amount = (double)bytes / KIB;
    for (; amount >= 999.5; unit++)
        amount /= KIB;
    if (bytes)
        snprintf(out.text, sizeof(out.text), "%.*f%c", amount < 99.95 && *unit != 'K', amount,
                 *unit);
    return out;
}

void grid_add_resident(struct grid *grid, const struct resident_sum *sum, uint64_t bytes) {
    grid_add(grid, bytes ? STYLE_PLAIN : STYLE_DIM, "%s",
             sum->last.at_ns ? bytes_text(bytes).text : "-");
}

void grid_add_growth(struct grid *grid, const struct resident_sum *sum, int64_t bytes) {
    if (bytes)
        grid_add(grid, STYLE_PLAIN, "%c%s", bytes < 0 ? '-' : '+', bytes_text(llabs(bytes)).text);
    else
        grid_add(grid, STYLE_DIM, "%s", resident_has_growth(sum) ? "0" : "-");
}

void json_add_resident(struct json_object *object, const struct resident_sum *sum) {
    const struct {
        const char *key;
        int64_t bytes;
        bool is_known;
    } fields[] = {
        {"rss_bytes", (int64_t)sum->last.bytes, sum->last.at_ns},
        {"rss_growth_bytes", resident_growth(sum), resident_has_growth(sum)},
        {"anon_bytes", (int64_t)sum->last.anonymous_bytes, sum->last.at_ns},
        {"anon_growth_bytes", resident_anonymous_growth(sum), resident_has_growth(sum)},
    };
    for (size_t i = 0; i < LENGTH(fields); i++)
        json_add(object, fields[i].key,
                 fields[i].is_known ? json_object_new_int64(fields[i].bytes) : NULL);
}
