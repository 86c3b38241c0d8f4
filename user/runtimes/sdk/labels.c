/* The labels of profbpf.h, of the Polar Signals ABI, and of OpenTelemetry's thread context. */
#include "process/file_sources.h"

#define OWN_NOTE "profbpf"
#define OWN_NOTE_TYPE 1
#define POLAR_SET "custom_labels_current_set"
#define POLAR_VERSION "custom_labels_abi_version"
#define OTEL_CONTEXT "otel_thread_ctx_v1"

static void add(struct file_sources *sources, enum label_format format,
		struct thread_local variable)
{
	vec_push(&sources->labels, {variable.location, variable.model, format});
}

/* The note holds the distance to a function that returns the variable's address. */
static bool find_own(struct file_sources *sources, const struct elf_file *file)
{
	auto_buffer struct buffer storage = {0};
	u64 address = elf_file_find_note(file, OWN_NOTE, OWN_NOTE_TYPE);
	struct bytes note = elf_file_read(file, address, address ? sizeof(u32) : 0, &storage);
	struct thread_local variable;

	if (!note.size)
		return false;
	if (thread_local_by_code(file, address + bytes_int(&note, sizeof(u32)), &variable))
		add(sources, LABELS_OWN, variable);
	else
		sources->label_refusal =
			xstrdup("its linker reaches thread-local variables in an unknown way");
	return true;
}

static void find_by_name(struct file_sources *sources, const struct elf_file *file,
			 const char *name, const GElf_Sym *symbol, enum label_format format)
{
	struct thread_local variable;

	if (thread_local_by_symbol(file, name, symbol, &variable))
		add(sources, format, variable);
}

/* A file that only uses the variable does not say. */
static u32 polar_version(const struct elf_file *file)
{
	GElf_Sym symbol;

	if (!find_symbol(file, POLAR_VERSION, &symbol) || symbol.st_shndx == SHN_UNDEF)
		return 1;
	return elf_file_uint(file, symbol.st_value, sizeof(u32));
}

void find_native_labels(struct file_sources *sources, const struct elf_file *file)
{
	bool has_own = file->is_native && find_own(sources, file);
	GElf_Sym symbol;

	/* profbpf.h defines it weakly, to point to the labels that we have found already. */
	if (find_symbol(file, POLAR_SET, &symbol) &&
	    !(has_own && GELF_ST_BIND(symbol.st_info) == STB_WEAK)) {
		u32 version = polar_version(file);

		if (version == 1)
			find_by_name(sources, file, POLAR_SET, &symbol, LABELS_POLAR);
		else if (!sources->label_refusal)
			sources->label_refusal = xasprintf(
				"it has version %u of the custom-labels ABI, not 1", version);
	}
	if (find_symbol(file, OTEL_CONTEXT, &symbol))
		find_by_name(sources, file, OTEL_CONTEXT, &symbol, LABELS_OTEL);
}
