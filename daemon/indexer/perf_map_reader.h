/* Reads a perf map: lines of "START SIZE name", the numbers in hexadecimal. */
#pragma once

#include "base/buffer.h"
#include "index/perf_map.h"

/* Write the map that results from `previous` and the lines that the file has gained since. Where
 * entries overlap the newest wins, and past the limits the oldest go. A last line without its
 * newline is left for the next time. */
int perf_map_read(const struct perf_map *previous, int fd, struct buffer *output);
