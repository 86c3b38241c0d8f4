/* Recognizes CPython in a file, and says where its build keeps frames. */
#include "base/units.h"
#include "binary/instruction.h"
#include "runtimes/python/objects.h"
#include "runtimes/python/unwinder.h"

#define OLDEST_KNOWN 9
#define NEWEST_KNOWN 15
#define FIRST_WITH_OFFSETS 13
#define OFFSETS_COOKIE "xdebugpy"
#define OFFSETS_SIZE 512
#define VERSION_AFTER_FIRST_LINE 24
#define MAX_PROLOGUE_SIZE 512

/* These come before anything whose size differs between systems. */
static const struct python_source fixed_layouts[FIRST_WITH_OFFSETS - OLDEST_KNOWN] = {
	{32, 0, 8, 8, 176, 24, .previous = 24, .code = 32, .position = 104, .frame_size = 112,
	 .name = 112, .file = 104, .first_line = 40, .line_table = 120, .bytecode = 128},
	{32, 0, 8, 8, 176, 24, .previous = 24, .code = 32, .position = 96, .frame_size = 104,
	 .name = 112, .file = 104, .first_line = 40, .line_table = 120, .bytecode = 128},
	{40, 0, 16, 8, 152, 56, 8, .previous = 48, .code = 32, .position = 56, .owner = 68,
	 .frame_size = 72, .name = 128, .file = 112, .first_line = 72, .line_table = 136,
	 .bytecode = 184},
	{40, 0, 72, 8, 136, 56, 0, .previous = 8, .code = 0, .position = 56, .owner = 70,
	 .frame_size = 72, .name = 128, .file = 112, .first_line = 68, .line_table = 136,
	 .version = 92, .bytecode = 192},
};

/* From 3.13 on, the runtime's state begins with a table of offsets. These are places in that. */
enum { FREE_THREADED = 2, FIRST_INTERPRETER = 5, NEXT_INTERPRETER = 8, FIRST_THREAD };
enum { PREVIOUS, CODE, POSITION, LOCALS, OWNER, BYTECODE_COPY = 6 };
enum { FILE_NAME, QUALIFIED_NAME = 2, LINE_TABLE, FIRST_LINE, BYTECODE = 8, BYTECODE_COPIES };

static const struct table_shape {
	u8 next_thread, current_frame, thread_id;
	u8 frame, code; /* where the last two lists above begin */
	u8 modules;
} table_shapes[NEWEST_KNOWN - FIRST_WITH_OFFSETS + 1] = {
	{21, 23, 24, 29, 35, 11},
	{24, 26, 27, 32, 40, 12},
	{24, 26, 30, 40, 48, 12},
};

struct offset_table {
	struct bytes words;
	bool is_unusable;
};

static u64 offset_at(struct offset_table *table, size_t place, u64 limit)
{
	u64 offset = bytes_uint_at(table->words, place * sizeof(u64), sizeof(u64));

	table->is_unusable |= offset > limit;
	return offset;
}

static u8 near_offset(struct offset_table *table, size_t place)
{
	return offset_at(table, place, UINT8_MAX - sizeof(u64));
}

static bool read_offsets(struct bytes words, u32 minor, struct python_source *python)
{
	const struct table_shape *shape = &table_shapes[minor - FIRST_WITH_OFFSETS];
	struct offset_table table = {words};
	bool is_free_threaded = offset_at(&table, FREE_THREADED, 1);
	bool has_copies = is_free_threaded && minor > FIRST_WITH_OFFSETS;

	*python = (struct python_source){
		offset_at(&table, FIRST_INTERPRETER, UINT16_MAX),
		offset_at(&table, NEXT_INTERPRETER, UINT16_MAX),
		offset_at(&table, FIRST_THREAD, UINT16_MAX),
		near_offset(&table, shape->next_thread),
		near_offset(&table, shape->thread_id),
		near_offset(&table, shape->current_frame),
		.previous = near_offset(&table, shape->frame + PREVIOUS),
		.code = near_offset(&table, shape->frame + CODE),
		.position = near_offset(&table, shape->frame + POSITION),
		.owner = near_offset(&table, shape->frame + OWNER),
		.bytecode_copy = has_copies ? near_offset(&table, shape->frame + BYTECODE_COPY) : 0,
		.frame_size = near_offset(&table, shape->frame + LOCALS),
		.name = near_offset(&table, shape->code + QUALIFIED_NAME),
		.file = near_offset(&table, shape->code + FILE_NAME),
		.first_line = near_offset(&table, shape->code + FIRST_LINE),
		.line_table = near_offset(&table, shape->code + LINE_TABLE),
		.version = near_offset(&table, shape->code + FIRST_LINE) + VERSION_AFTER_FIRST_LINE,
		.bytecode = near_offset(&table, shape->code + BYTECODE),
		.bytecode_copies =
			has_copies ? near_offset(&table, shape->code + BYTECODE_COPIES) : 0,
		.strings = python_strings_of(minor, is_free_threaded),
	};
	/* A version before its release may have the table in another shape. */
	return bytes_start_with(words, OFFSETS_COOKIE, strlen(OFFSETS_COOKIE)) &&
	       !table.is_unusable && python->current_frame < python->thread_id &&
	       python->position < python->owner && python->owner < python->frame_size &&
	       python->file < python->name && python->line_table < python->bytecode;
}

/* Before 3.11, only its functions show the version. 0 if it is older than we know. */
static u32 find_minor(const struct elf_file *file)
{
	u64 version = defined_address(file, "Py_Version");

	if (version)
		return python_minor_at(file, version);
	return defined_address(file, "Py_NewRef")	  ? 10
	       : defined_address(file, "PyFrame_GetBack") ? 9
							  : 0;
}

/*
 * It begins once the evaluator has made room on the stack. Its first branch checks an argument. The
 * second ends it, as calls from Python to Python jump to what follows.
 */
static struct python_prologue find_prologue(const struct elf_file *file)
{
	auto_buffer struct buffer storage = {0};
	struct python_prologue prologue = {0};
	u64 address = defined_address(file, PYTHON_EVALUATOR);
	struct bytes code = elf_file_read(file, address, address ? MAX_PROLOGUE_SIZE : 0, &storage);

	for (int branches = 0; code.size && branches < 2;) {
		struct instruction instruction = decode_instruction(&code, address);

		address += instruction.size;
		branches += instruction.flow == FLOW_BRANCH;
		if (instruction.flow > FLOW_BRANCH)
			break;
		if (instruction.effect == EFFECT_GROW) {
			prologue.start = address;
			prologue.frame_size += instruction.amount;
		}
	}
	prologue.size = prologue.start ? address - prologue.start : 0;
	return prologue;
}

char *find_python(const struct elf_file *file, struct python_source *found)
{
	auto_buffer struct buffer storage = {0};
	struct python_source python;

	if (!defined_address(file, "PyEval_EvalCode"))
		return NULL;

	u32 minor = find_minor(file);
	u64 runtime = defined_address(file, "_PyRuntime");

	if (minor < OLDEST_KNOWN || minor > NEWEST_KNOWN || !runtime)
		return xasprintf("this profbpf knows Python 3.%u to 3.%u, and it is %s",
				 OLDEST_KNOWN, NEWEST_KNOWN,
				 minor ? format_caption("3.%u", minor).text : "older");
	if (minor < FIRST_WITH_OFFSETS) {
		python = fixed_layouts[minor - OLDEST_KNOWN];
		python.strings = python_strings_of(minor, false);
	} else if (!read_offsets(elf_file_read(file, runtime, OFFSETS_SIZE, &storage), minor,
				 &python)) {
		return xasprintf("it is unlike the releases of Python 3.%u", minor);
	}
	python.first_interpreter += runtime;
	python.minor = minor;
	if (has_c_frames(minor))
		python.prologue = find_prologue(file);
	*found = python;
	return NULL;
}

u32 python_modules_offset(const struct elf_file *file, u32 minor)
{
	if (minor < FIRST_WITH_OFFSETS)
		return minor == 11 ? 888 : 944;

	u64 place = table_shapes[minor - FIRST_WITH_OFFSETS].modules * sizeof(u64);

	return elf_file_uint(file, defined_address(file, "_PyRuntime") + place, sizeof(u32));
}

static void detect(struct detection *detection, const struct elf_file *file)
{
	struct python_source python = {0};

	detection->refusal = find_python(file, &python);
	if (!python.minor)
		return;
	buffer_append(&detection->layout, &python, sizeof(python));
	buffer_format(&detection->summary, "the frames of Python 3.%u\n", python.minor);
}

static void install(struct thread_sources *sources, struct bytes layout, u64 bias)
{
	struct runtime_source *source = runtime_source_for(sources, PYTHON_FRAMES);
	struct python_source python = *(const struct python_source *)layout.data;

	if (!source)
		return;
	python.first_interpreter += bias;
	python.prologue.start += bias;
	source->kind = PYTHON_FRAMES;
	memcpy(source->layout, &python, sizeof(python));
}

const struct thread_reader python_thread_reader = {
	.detect = detect,
	.install = install,
	.read_sleeper = read_sleeping_python,
	FRAMES_WORDING("Python"),
};
