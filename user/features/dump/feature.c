/* `profbpf dump` is a brief run, of whose samples and waits only each thread's last is kept. */
#include "features/dump/events.h"

#include "collect/source.h"
#include "features/cpu/events.h"
#include "model/event_fields.h"
#include "model/option.h"

/* The command itself switches it on. */
static bool finalize(void *is_on, const struct option_context *context, struct error *error)
{
	*(bool *)is_on = context->place == IN_DUMP;
	return true;
}

static const struct option_group options = {(const struct option_spec[]){{0}}, sizeof(bool),
					    .finalize = finalize};

static bool configure(const struct collector_options *given, struct source_needs *needs)
{
	if (is_switched_on(given->features, &dump_feature)) {
		run_set_modes(&needs->run, &dump_feature, true);
		run_set_modes(&needs->run, &cpu_feature, false);
	}
	return false;
}

DECLARE_PARTS(dump);

const struct feature dump_feature = {
	.name = "dump",
	.options = &options,
	.source = &(const struct source){.configure = configure},
	.decoder = &dump_decoder,
	.events = &dump_events,
	.analyzer = &dump_analyzer,
	.summarizer = &dump_summarizer,
	.fields = dump_fields,
};
