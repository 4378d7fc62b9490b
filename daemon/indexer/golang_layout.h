/* Finds what the daemon needs to read a Go program's goroutines. */
#pragma once

#include "index/golang.h"
#include "indexer/functions.h"

/* `functions` has those of golang_read(). */
struct golang_description golang_describe(const struct binary *binary,
                                          const struct functions *functions);
