/* Resident memory in tables and in JSON. */
#pragma once

#include "base/units.h"
#include "client/analysis/resident.h"
#include "client/render/grid.h"
#include "client/render/json.h"

/* As short as top(1) has it: "0", "512K", "1.5G". */
struct unit_text bytes_text(uint64_t bytes);

/* A cell with an amount of that sum, or with "-" if it was not measured. */
void grid_add_resident(struct grid *grid, const struct resident_sum *sum, uint64_t bytes);
void grid_add_growth(struct grid *grid, const struct resident_sum *sum, int64_t bytes);

/* Adds rss_bytes, rss_growth_bytes, anon_bytes and anon_growth_bytes. */
void json_add_resident(struct json_object *object, const struct resident_sum *sum);
