#include "collect/source.h"

#include "model/feature.h"

struct source_needs source_needs(const struct collector_options *options)
{
	struct source_needs needs = {.drain_interval = options->max_delay_ns};

	for_each_feature(feature)
		if (feature->source && feature->source->configure)
			feature->source->configure(options, &needs);
	if (request_traces(&options->probes))
		needs.drain_interval = 0;
	return needs;
}
