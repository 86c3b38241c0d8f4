/* A request to Pyroscope's push API: a series, with its pprof profile. */
#include "output/push/formats.h"
#include "output/push/messages.h"

static void add_label(struct buffer *series, const char *name, const char *value)
{
	auto_buffer struct buffer label = {0};

	pack(&label, MESSAGE(LabelPair, label_pair, .name = (char *)name, .value = (char *)value));
	if (*value)
		pack(series, MESSAGE(Series, series, ONE(labels, &label)));
}

size_t encode_for_pyroscope(struct buffer *out, const struct results *results,
			    const struct pushed_sample *samples, size_t count)
{
	const struct catalog *catalog = &results->catalog;
	auto_buffer struct buffer series = {0}, profile = {0}, sample = {0};
	FILE *stream = must_exist(open_memstream((char **)&profile.data, &profile.size));
	size_t size = write_pushed_pprof(stream, results, samples, count);

	fclose(stream);
	add_label(&series, "__name__", weight_types[samples->type]->pushed_as);
	/* Or it would take some types for running totals, and subtract the last ones. */
	add_label(&series, "__delta__", "false");
	add_label(&series, "service_name", catalog_string(catalog, samples->origin.service));
	add_label(&series, "host", catalog_string(catalog, results->run.host));
	add_label(&series, "container", catalog_string(catalog, samples->origin.container));
	add_label(&series, "pod", catalog_string(catalog, samples->origin.pod));
	add_label(&series, "namespace", catalog_string(catalog, samples->origin.namespace));
	size += series.size;
	pack(&sample, MESSAGE(RawSample, raw_sample, .raw_profile = as_field(&profile)));
	pack(&series, MESSAGE(Series, series, ONE(samples, &sample)));
	pack(out, MESSAGE(PyroscopeRequest, pyroscope_request, ONE(series, &series)));
	return size;
}
