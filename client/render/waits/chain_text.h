/* The lines that follow a wait to its cause. */
#pragma once

#include "client/analysis/waits/chain.h"
#include "client/render/waits/phrases.h"

#define INDENT 3

void print_chain(const struct wait *wait);
