/* The screen of `lookback why`. */
#pragma once

#include "client/render/json.h"

void why_print(struct json_object *root);
