/* Builds one shard for a writer. Weights are written as their spans end; the threads, the
 * stacks, the totals and the text follow at the finish. */
#pragma once

#include "format/writer.h"
#include "profile/merge.h"

struct builder;

struct builder *builder_new(struct writer *writer, unsigned part);
void builder_free(struct builder *builder);
DEFINE_AUTO(builder)

/* Set the profile to which the next weights refer. */
void builder_from(struct builder *builder, const struct profile *source);

bool builder_keeps_times(const struct builder *builder, uint32_t span);

/* `span` is the writer's, and is never less than the one before. */
void builder_add_sample(struct builder *builder, const struct sample *sample, uint32_t span);
void builder_add_counters(struct builder *builder, const struct thread_counters *counters,
                          uint32_t span);

/* Roughly the memory that it holds. Finishing takes up to as much again. */
size_t builder_bytes(const struct builder *builder);

void builder_finish(struct builder *builder, const struct shard_process *processes, size_t count);
