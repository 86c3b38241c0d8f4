/* The parts of the heap's summarizer that are in facts.c. */
#pragma once

#include "analysis/summary.h"
#include "features/heap/analyzer.h"

void list_heap_facts(const struct results *results, struct feature_facts *facts);
void list_heap_remarks(const struct results *results, struct remarks *remarks);
