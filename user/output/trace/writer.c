#include "output/trace/writer.h"

#define MAX_PENDING_SIZE MIB
#define MAX_LISTED_FRAMES 64

void trace_writer_init(struct trace_writer *writer, struct output_file *file)
{
	*writer = (struct trace_writer){.file = file};
	json_init(&writer->json,
		  must_exist(open_memstream(&writer->pending, &writer->pending_size)), false);
	fputs("{\"traceEvents\":[\n", writer->json.out);
}

void trace_writer_deinit(struct trace_writer *writer)
{
	fclose(writer->json.out);
	json_deinit(&writer->json);
	free(writer->pending);
}

void trace_begin_event(struct trace_writer *writer, const char *phase, struct trace_place place,
		       u64 time, const char *name)
{
	struct json *json = &writer->json;

	if (writer->events++)
		fputc(',', json->out);
	json_begin_object(json);
	json_string_member(json, "ph", phase);
	json_uint_member(json, "pid", place.pid);
	json_uint_member(json, "tid", place.tid);
	json_string(json, "ts");
	json_double(json, (double)time / 1e3);
	if (name)
		json_string_member(json, "name", name);
}

void trace_begin_arguments(struct trace_writer *writer)
{
	json_string(&writer->json, "args");
	json_begin_object(&writer->json);
}

void trace_stack_argument(struct trace_writer *writer, const struct catalog *catalog, u32 stack)
{
	json_string(&writer->json, "stack");
	json_begin_array(&writer->json);
	for (size_t i = 0; stack && i < MAX_LISTED_FRAMES; i++) {
		json_string(&writer->json, frame_name(catalog, innermost_frame_of(catalog, stack)));
		stack = catalog_stack(catalog, stack).caller;
	}
	json_end_array(&writer->json);
}

void trace_end_event(struct trace_writer *writer)
{
	json_end_object(&writer->json);
	json_end_object(&writer->json);
	json_end_line(&writer->json);
}

bool trace_is_full(const struct trace_writer *writer)
{
	return (size_t)ftell(writer->json.out) >= MAX_PENDING_SIZE;
}

bool trace_flush(struct trace_writer *writer, struct error *error)
{
	if (fflush(writer->json.out) || ferror(writer->json.out))
		must_exist(NULL);
	fwrite(writer->pending, 1, writer->pending_size, output_file_stream(writer->file));
	fseek(writer->json.out, 0, SEEK_SET);
	return output_file_flush(writer->file, error);
}

void trace_begin_description(struct trace_writer *writer)
{
	fputs("],\"otherData\":", writer->json.out);
	json_begin_object(&writer->json);
}

bool trace_finish(struct trace_writer *writer, struct error *error)
{
	json_end_object(&writer->json);
	fputs("}\n", writer->json.out);
	return trace_flush(writer, error) && output_file_finish(writer->file, error);
}
