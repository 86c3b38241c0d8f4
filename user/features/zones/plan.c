#include "planner/mark_plan.h"

#include "binary/idioms.h"

static const struct mark_form {
	const char *name, *arguments;
	enum probe_role role;
	enum mark_kind mark;
} forms[] = {
	{"zone_begin", "VTFN", PROBE_ZONE_BEGIN},
	{"zone_end", "V", PROBE_ZONE_END},
	{"zone_text", "T", PROBE_MARK, MARK_ZONE_TEXT},
	{"zone_value", "N", PROBE_MARK, MARK_ZONE_VALUE},
	{"zone_name", "T", PROBE_MARK, MARK_ZONE_NAME},
	{"frame_mark", "TFN", PROBE_MARK, MARK_FRAME},
	{"frame_start", "TFN", PROBE_MARK, MARK_FRAME_START},
	{"frame_end", "T", PROBE_MARK, MARK_FRAME_END},
	{"message", "TFN", PROBE_MARK, MARK_MESSAGE},
	{"plot", "TFNN", PROBE_MARK, MARK_PLOT},
	{"thread_name", "T", PROBE_MARK, MARK_THREAD_NAME},
};

struct planning {
	struct plan *plan;
	const struct binary *binary;
};

/* The kernel would put a breakpoint, and raise a counter, wherever a note said. */
static bool is_sound(const struct elf_file *file, const struct usdt *usdt, u64 *semaphore_offset)
{
	auto_buffer struct buffer storage = {0};
	struct bytes code = elf_file_read(file, usdt->address, machine.mark.size, &storage);
	bool is_code = false, is_data = false;

	vec_for_each(segment, &file->segments) {
		is_code |= segment->is_code && usdt->address - segment->address < segment->size;
		is_data |=
			segment->is_writable && usdt->semaphore - segment->address < segment->size;
	}
	return is_code && bytes_uint(&code, machine.mark.size) == machine.mark.value && is_data &&
	       usdt->semaphore % sizeof(u16) == 0 &&
	       elf_file_offset_of(file, usdt->semaphore, semaphore_offset);
}

struct planned_site *plan_usdt(struct plan *plan, const struct binary *binary,
			       const struct usdt *usdt, const char *arguments, enum probe_role role)
{
	struct subject *subject = plan_add_subject(plan, binary, usdt->name, usdt->address);
	bool has_variable = *arguments == 'V';
	struct site site = {usdt->address,
			    has_variable ? usdt->arguments->place
					 : (struct operand){OPERAND_REGISTER, REGISTER_SP},
			    COST_EMULATED, CONDITION_ALWAYS};
	u64 semaphore_offset;

	subject->is_mark = true;
	if (usdt->argument_count != strlen(arguments) || site.level.kind != OPERAND_REGISTER ||
	    !is_sound(binary->elf, usdt, &semaphore_offset)) {
		subject->refusal =
			"its note is damaged, or was made by another version of profbpf.h";
		return NULL;
	}

	struct planned_site *planned = plan_add_site(plan, binary, subject, role, site);

	planned->semaphore_offset = semaphore_offset;
	for (size_t i = has_variable; i < usdt->argument_count; i++)
		plan_add_reading(plan,
				 (struct reading){usdt->arguments[i].place,
						  .form = arguments[i] == 'T'	? READ_STRING
							  : arguments[i] == 'F' ? READ_STRING_ONCE
										: READ_VALUE});
	return planned;
}

static void take_usdt(void *context, const struct usdt *usdt)
{
	const struct planning *planning = context;

	for (const struct mark_form *form = forms; form < forms + ARRAY_SIZE(forms); form++) {
		struct planned_site *site = strcmp(usdt->name, form->name) != 0
						    ? NULL
						    : plan_usdt(planning->plan, planning->binary,
								usdt, form->arguments, form->role);

		if (site)
			site->mark = form->mark;
		if (site && form->role == PROBE_ZONE_BEGIN)
			plan_add_reading(planning->plan,
					 (struct reading){{OPERAND_REGISTER, REGISTER_SP},
							  .form = READ_VALUE});
	}
}

void plan_zones(struct plan *plan, const struct binary *binary)
{
	visit_usdts(binary->elf, MARK_PROVIDER, take_usdt, &(struct planning){plan, binary});
}
