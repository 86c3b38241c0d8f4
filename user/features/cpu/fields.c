#include "features/cpu/events.h"
#include "model/event_fields.h"

static void list_dump(struct fields *fields, const struct event *sample)
{
	ADD_FIELDS(fields, nonzero_field("cpu_ns", sample->value));
}

static void list_row(struct fields *fields, const struct event *sample)
{
	add_sample_row(fields, sample);
	ADD_FIELDS(fields, nonzero_field("cpu_ns", sample->value),
		   known_field("cpu", sample->cpu, !is_imported_sum(fields->run, sample)));
}

static void list_idle_dump(struct fields *fields, const struct event *idle)
{
	ADD_FIELDS(fields, number_field("idle_ns", idle->value),
		   number_field("duration_ns", idle->count));
}

static void list_idle_row(struct fields *fields, const struct event *idle)
{
	add_event_row(fields, idle);
	ADD_FIELDS(fields, number_field("duration_ns", idle->value));
}

const struct event_fields cpu_fields[] = {
	{EVENT_IDLE, list_idle_dump, list_idle_row},
	{EVENT_CPU_SAMPLE, list_dump, list_row},
	{0},
};

const struct sql_definition cpu_sql[] = {
	{4, "CREATE VIEW samples AS\n"
	    "  SELECT e.id, e.time_ns, (e.time_ns - (SELECT start_ns FROM run)) / 1e9 AS seconds,\n"
	    "    e.cpu, e.pid, p.comm, e.tid, t.name AS thread, f.function, m.name AS module,\n"
	    "    f.file, f.line, e.count, e.cpu_ns, e.stack_id, e.label_set_id,\n"
	    "    e.detail AS stack_end\n"
	    "  FROM events e\n"
	    "  JOIN threads t ON t.id = e.thread_id JOIN processes p ON p.id = t.process_id\n"
	    "  JOIN stacks s ON s.id = e.stack_id JOIN frames f ON f.id = s.frame_id\n"
	    "  LEFT JOIN modules m ON m.id = f.module_id\n"
	    "  WHERE e.kind = 'cpu_sample';\n"},
	{6, "CREATE VIEW stack_totals AS\n"
	    "  SELECT stack_id, sum(count) AS samples, sum(cpu_ns) AS cpu_ns\n"
	    "  FROM events WHERE kind = 'cpu_sample' GROUP BY stack_id;\n"},
	{8, "CREATE VIEW functions AS\n"
	    "  SELECT function AS name, module, sum(cpu_ns * is_innermost) AS self_ns,\n"
	    "    sum(cpu_ns) AS total_ns, sum(samples * is_innermost) AS self_samples,\n"
	    "    sum(samples) AS total_samples\n"
	    "  FROM (SELECT stack_id, function, module, min(level) = 0 AS is_innermost\n"
	    "        FROM stack_frames GROUP BY stack_id, function, module)\n"
	    "  JOIN stack_totals USING (stack_id) GROUP BY function, module;\n"

	    "CREATE VIEW paths AS\n"
	    "  WITH RECURSIVE walk (next, path, samples, cpu_ns) AS (\n"
	    "    SELECT stack_id, NULL, samples, cpu_ns FROM stack_totals\n"
	    "    UNION ALL\n"
	    "    SELECT caller_id, function || coalesce(';' || path, ''), samples, cpu_ns\n"
	    "    FROM walk JOIN stacks s ON s.id = next JOIN frames f ON f.id = frame_id)\n"
	    "  SELECT path, sum(samples) AS samples, sum(cpu_ns) AS cpu_ns\n"
	    "  FROM walk WHERE next IS NULL GROUP BY path;\n"},
	{0},
};
