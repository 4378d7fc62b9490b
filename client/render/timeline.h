/* A series as a chart on the terminal, with its groups and peaks; and as JSON. */
#pragma once

#include "client/analysis/events.h"
#include "client/analysis/series.h"

/* How many steps fit across the terminal. */
size_t chart_columns(void);

void chart_print(const struct series *series, const struct answer *answer,
                 const struct events *events);
void series_print_json(const struct series *series, const struct answer *answer,
                       const struct events *events);
