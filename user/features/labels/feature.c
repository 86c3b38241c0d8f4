#include "model/feature.h"

extern const struct thread_reader label_thread_reader;
extern const struct source labels_source;
extern const struct decoder labels_decoder;

const struct feature labels_feature = {
	.name = "labels",
	.thread_reader = &label_thread_reader,
	.source = &labels_source,
	.decoder = &labels_decoder,
};
