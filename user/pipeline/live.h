/*
 * Turns a collector's records into events: orders them, finishes and names stacks, feeds BPF
 * tables.
 */
#pragma once

#include "collect/collector.h"
#include "pipeline/filter.h"

struct live;

/* The stream's run must have its start times by the first step. */
struct live *live_create(struct collector *collector, struct stream *stream,
			 const struct selection *selection);
/* Before the collector is destroyed. */
void live_destroy(struct live *live);

/* Waits for one batch and delivers its events. False after the last. */
bool live_step(struct live *live);
