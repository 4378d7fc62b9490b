/* Profiles in speedscope's JSON format. */
#pragma once

#include "profile/profile.h"

/* Write what profile_fold() made as one sampled profile. `unit` is speedscope's name for the unit
 * of the weights, such as "microseconds" or "none". The caller checks the stream for errors. */
void speedscope_write(const struct profile *folded, const char *title, const char *unit, FILE *out);
