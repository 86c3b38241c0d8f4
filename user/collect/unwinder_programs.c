#include "collect/unwinder_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/log.h"
#include "base/text.h"

#define SECTION_PREFIX "unwinder/"
#define LICENSE "Dual BSD/GPL"

/* Of the object that is being loaded, as libbpf gives its callback no context. */
static unwinder_programs *being_kept;

static int keep_code(struct bpf_program *program, struct bpf_prog_load_opts *load, long cookie)
{
	struct bpf_insn stub[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
	struct unwinder_program kept = {bpf_program__name(program)};

	buffer_append(&kept.code, bpf_program__insns(program),
		      bpf_program__insn_cnt(program) * sizeof(*stub));
	buffer_append(&kept.functions, load->func_info,
		      load->func_info_cnt * sizeof(struct bpf_func_info));
	buffer_append(&kept.lines, load->line_info,
		      load->line_info_cnt * sizeof(struct bpf_line_info));
	vec_push(being_kept, kept);
	load->func_info_cnt = load->line_info_cnt = 0;
	return bpf_program__set_insns(program, stub, ARRAY_SIZE(stub));
}

void register_unwinder_sections(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = keep_code);
	static int id;

	id = id
		     ?: libbpf_register_prog_handler(SECTION_PREFIX, BPF_PROG_TYPE_PERF_EVENT, 0,
						     &handler);
}

/* NULL if the program is no unwinder. */
static struct bpf_program *caller_of(const struct bpf_object *object,
				     const struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	return starts_with(section, SECTION_PREFIX)
		       ? bpf_object__find_program_by_name(object, section + strlen(SECTION_PREFIX))
		       : NULL;
}

int load_without_unwinders(struct bpf_object_skeleton *skeleton, unwinder_programs *kept)
{
	const struct bpf_object *object = *skeleton->obj;
	struct bpf_program *program, *caller;

	bpf_object__for_each_program(program, object)
		if ((caller = caller_of(object, program)))
			bpf_program__set_autoload(program, bpf_program__autoload(caller));
	unwinder_programs_deinit(kept);
	being_kept = kept;

	int status = bpf_object__load_skeleton(skeleton);

	bpf_object__for_each_program(program, object)
		if (caller_of(object, program))
			bpf_program__unload(program);
	return status;
}

/* A tail call's target must be of its caller's type, and for the same tracepoint. */
static bool load_for_caller(const struct bpf_object *object, const struct unwinder_program *kept,
			    u32 kind, struct error *error)
{
	const struct bpf_program *caller =
		caller_of(object, bpf_object__find_program_by_name(object, kept->name));
	auto_free char *table = xasprintf("%s_unwinders", bpf_program__name(caller));
	auto_free char *log = xcalloc(1, BPF_LOG_BUF_SIZE); /* only a refusal touches it */
	struct bpf_prog_info info = {0};

	bpf_obj_get_info_by_fd(bpf_program__fd(caller), &info, &(u32){sizeof(info)});

	LIBBPF_OPTS(bpf_prog_load_opts, load, .attach_btf_id = info.attach_btf_id,
		    .expected_attach_type = bpf_program__expected_attach_type(caller),
		    .prog_btf_fd = bpf_object__btf_fd(object), .func_info = kept->functions.data,
		    .func_info_cnt = kept->functions.size / sizeof(struct bpf_func_info),
		    .func_info_rec_size = sizeof(struct bpf_func_info),
		    .line_info = kept->lines.data,
		    .line_info_cnt = kept->lines.size / sizeof(struct bpf_line_info),
		    .line_info_rec_size = sizeof(struct bpf_line_info), .log_buf = log,
		    .log_size = BPF_LOG_BUF_SIZE);
	auto_close int program =
		bpf_prog_load(info.type, kept->name, LICENSE, (const void *)kept->code.data,
			      kept->code.size / sizeof(struct bpf_insn), &load);

	bool is_loaded =
		program >= 0 && !bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, table),
						     &kind, &program, BPF_ANY);

	if (is_loaded)
		log_debug("loaded the BPF program %s", kept->name);
	else
		error_errno(error, "the kernel refused the BPF program %s", kept->name);
	log_lines(log);
	return is_loaded;
}

bool load_unwinder(const struct bpf_object *object, unwinder_programs *kept, const char *runtime,
		   u32 kind, struct error *error)
{
	auto_free char *prefix = xasprintf("%s_", runtime);

	vec_for_each(each, kept) {
		if (each->is_loaded || !starts_with(each->name, prefix))
			continue;
		if (!load_for_caller(object, each, kind, error))
			return false;
		each->is_loaded = true;
	}
	return true;
}

void unwinder_programs_deinit(unwinder_programs *kept)
{
	vec_for_each(each, kept) {
		buffer_deinit(&each->code);
		buffer_deinit(&each->functions);
		buffer_deinit(&each->lines);
	}
	vec_deinit(kept);
}
