/* The list of kinds in a store that `lookback record` wrote. The service's has none. */
#pragma once

#include "base/options.h"

/* As --kind takes them, in the order in which they were asked for. The list owns them. */
void recorded_kinds_clear(string_list *names);
#define AUTO_RECORDED_KINDS CLEANUP(recorded_kinds_clear) string_list

/* Empty if the directory has no list, or is no store. */
string_list recorded_kinds_read(const char *directory);

/* Those that the directory already lists stay, and come first. */
int recorded_kinds_add(const char *directory, const string_list *names);

bool recorded_kinds_have(const string_list *names, const char *name);
