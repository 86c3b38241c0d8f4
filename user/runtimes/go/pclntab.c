#include "runtimes/go/pclntab.h"

#include "base/text.h"
#include "runtimes/go/idioms.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* Words of the header. */
enum { HEAD_COUNT = 1, HEAD_NAMES = 4, HEAD_UNITS, HEAD_FILES, HEAD_VALUES, HEAD_FUNCTIONS };
/* Words of runtime.moduledata. */
enum {
	MODULE_TABLE,
	MODULE_NAMES,
	MODULE_TEXT = 22,
	MODULE_TYPES_1_18 = 35,
	MODULE_TYPES_1_20 = 37,
	MODULE_GOFUNC_1_18 = 38,
	MODULE_GOFUNC_1_20 = 40,
	MODULE_WORDS = 56
};

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define FLAG_ASSEMBLY 4
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define FUNCDATA_WRAPPED 7
#define MAX_INLINED_CALLS 65536 /* in one function */
#define MAX_SWITCHER_SIZE 1024
#define BUILD_INFO_HEAD_SIZE 32

struct function {
	u64 entry, end;
	const char *name;
	u32 sp_values, file_values, line_values, inline_values; /* offsets; 0 for none */
	u64 unit;
	u32 inline_tree, wrapped; /* UINT32_MAX for none */
	u8 flags;
};

static u64 word(struct bytes in, size_t index)
{
	return bytes_uint_at(in, index * sizeof(u64), sizeof(u64));
}

static u32 u32_at(struct bytes in, size_t index)
{
	return bytes_uint_at(in, index * sizeof(u32), sizeof(u32));
}

static bool is_header(struct bytes in)
{
	u64 first = word(in, 0);

	/* After the magic: two zeros, the smallest instruction's size and a pointer's. */
	return first >> 32 == (sizeof(u64) << 24 | (u64)machine.least_instruction << 16) &&
	       ((u32)first == MAGIC_GO_1_18 || (u32)first == MAGIC_GO_1_20);
}

/* An external linker may have merged the table into another section. */
static struct bytes find_table(const struct elf_file *file, u64 *address)
{
	static const char *const names[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct elf_section *section = elf_file_section(file, names[i]);
		struct bytes all = elf_section_bytes(section);

		for (struct bytes in = all; section && in.size; bytes_take(&in, sizeof(u64))) {
			*address = section->header.sh_addr + (in.data - all.data);
			if (is_header(in) && word(in, HEAD_FUNCTIONS) < in.size)
				return in;
		}
	}
	return (struct bytes){0};
}

/* Some linkers leave the pointers of position-independent code to the loader. */
static void relocate(const struct elf_file *file, u64 address, struct buffer *data)
{
	for_each_relocation(relocation, file) {
		u64 at = relocation.place - address;

		if (relocation.type == machine.relocations.relative && at < data->size &&
		    data->size - at >= sizeof(u64))
			memcpy(data->data + at, &relocation.addend, sizeof(u64));
	}
}

static u64 find_gofunc(const struct function_table *table, struct bytes module, u64 start, u64 end)
{
	/* From Go 1.26 the data lies within the table, whose end is the next word. */
	for (size_t i = MODULE_GOFUNC_1_20; i < MODULE_WORDS; i++)
		if (word(module, i) > start && word(module, i) < end && word(module, i + 1) == end)
			return word(module, i);
	return word(module, table->is_1_18 ? MODULE_GOFUNC_1_18 : MODULE_GOFUNC_1_20);
}

/* The runtime's module data begins with pointers to the table and to its names. */
static bool read_module(struct function_table *table, const char *section_name, struct bytes header,
			u64 address)
{
	const struct elf_section *section = elf_file_section(table->file, section_name);

	if (!section)
		return false;

	auto_buffer struct buffer data = {0};
	struct bytes in =
		elf_file_read(table->file, section->header.sh_addr, section->header.sh_size, &data);

	relocate(table->file, section->header.sh_addr, &data);
	while (in.size && (word(in, MODULE_TABLE) != address ||
			   word(in, MODULE_NAMES) != address + word(header, HEAD_NAMES)))
		bytes_take(&in, sizeof(u64));
	table->text = word(in, MODULE_TEXT);
	table->types = word(in, table->is_1_18 ? MODULE_TYPES_1_18 : MODULE_TYPES_1_20);
	table->gofunc = find_gofunc(table, in, address, address + header.size);
	return table->text && table->text < INT64_MAX;
}

/* The index pairs each function's address with the offset of its record. An end address follows. */
static u64 entry_of(const struct function_table *table, size_t index)
{
	return table->text + (u32)word(table->functions, index);
}

static struct bytes record_of(const struct function_table *table, size_t index)
{
	return bytes_from(table->functions, word(table->functions, index) >> 32);
}

const char *go_table_name(const struct function_table *table, size_t index)
{
	return bytes_string_at(table->names, u32_at(record_of(table, index), 1));
}

static struct function read_function(const struct function_table *table, size_t index)
{
	struct bytes in = record_of(table, index);
	struct function function = {entry_of(table, index), entry_of(table, index + 1),
				    go_table_name(table, index), .inline_tree = UINT32_MAX,
				    .wrapped = UINT32_MAX};

	bytes_u64(&in); /* the address again, and the name */
	bytes_u64(&in); /* the size of its arguments, and where it runs deferred calls */
	function.sp_values = bytes_u32(&in);
	function.file_values = bytes_u32(&in);
	function.line_values = bytes_u32(&in);

	u64 pcdata_count = bytes_u32(&in);

	function.unit = bytes_u32(&in);
	bytes_take(&in, table->is_1_18 ? 1 : 5); /* its first line, and its special ID */
	function.flags = bytes_uint(&in, 2);

	u8 funcdata_count = bytes_u8(&in);
	struct bytes pcdata = bytes_take(&in, pcdata_count * sizeof(u32));

	function.inline_values = u32_at(pcdata, PCDATA_INLINE_INDEX);
	if (funcdata_count > FUNCDATA_INLINE_TREE)
		function.inline_tree = u32_at(in, FUNCDATA_INLINE_TREE);
	if (funcdata_count > FUNCDATA_WRAPPED)
		function.wrapped = u32_at(in, FUNCDATA_WRAPPED);
	return function;
}

/* Walks a list of values, each of which holds for a run of a function's code. */
struct value_walk {
	struct bytes in;
	u64 start, end;
	i32 value;
	u64 function_end;
};

static struct value_walk walk_values(const struct function_table *table,
				     const struct function *function, u32 offset)
{
	struct bytes in = offset ? bytes_from(table->values, offset) : (struct bytes){0};

	return (struct value_walk){in, .end = function->entry, .value = -1,
				   .function_end = function->end};
}

static bool next_value(struct value_walk *walk)
{
	i64 change = bytes_zigzag(&walk->in);
	u32 length = bytes_varint(&walk->in);

	if ((!change && walk->start) || !length || walk->end >= walk->function_end)
		return false;
	walk->value = (i32)((u32)walk->value + (u32)change);
	walk->start = walk->end;
	walk->end += (u64)length * machine.least_instruction;
	return true;
}

static i32 value_at(const struct function_table *table, const struct function *function, u32 offset,
		    u64 address)
{
	for (struct value_walk walk = walk_values(table, function, offset); next_value(&walk);)
		if (address < walk.end)
			return walk.value;
	return -1;
}

struct address_range go_table_range(const struct function_table *table, size_t index)
{
	struct function function = read_function(table, index);

	if (!function.sp_values || function.end < function.entry)
		function.end = function.entry;
	return (struct address_range){function.entry, function.end};
}

struct address_range go_table_find(const struct function_table *table, const char *name)
{
	for (size_t i = 0; i < table->count; i++)
		if (!strcmp(go_table_name(table, i), name))
			return go_table_range(table, i);
	return (struct address_range){0};
}

/* The version is such as "go1.22.3", "go1.25rc1" or "devel go1.26-4d0a8b2". */
u32 go_release(const struct elf_file *file)
{
	struct bytes info = bytes_from(elf_section_bytes(elf_file_section(file, ".go.buildinfo")),
				       BUILD_INFO_HEAD_SIZE);
	struct bytes version = bytes_counted(&info);
	u32 release = 0;

	while (version.size && !bytes_start_with(version, "go1.", 4))
		bytes_take(&version, 1);
	bytes_take(&version, 4);
	for (u8 digit; release < 1000 && (digit = bytes_u8(&version) - '0') <= 9;)
		release = release * 10 + digit;
	return release;
}

struct function_table *go_table_create(const struct elf_file *file)
{
	if (!file->is_native || !go_toolchain.has_built(file))
		return NULL;

	u64 address = 0;
	struct bytes header = find_table(file, &address);
	struct function_table table = {
		.file = file,
		.is_1_18 = (u32)word(header, 0) == MAGIC_GO_1_18,
		.count = word(header, HEAD_COUNT),
		.names = bytes_from(header, word(header, HEAD_NAMES)),
		.units = bytes_from(header, word(header, HEAD_UNITS)),
		.files = bytes_from(header, word(header, HEAD_FILES)),
		.values = bytes_from(header, word(header, HEAD_VALUES)),
		.functions = bytes_from(header, word(header, HEAD_FUNCTIONS)),
	};

	if (!table.count || table.count >= table.functions.size / sizeof(u64) ||
	    (!read_module(&table, ".go.module", header, address) &&
	     !read_module(&table, ".noptrdata", header, address)))
		return NULL;
	table.inlined_size = table.is_1_18 ? 20 : 16;
	table.inlined_name_at = table.is_1_18 ? 12 : 4;

	/* systemstack compares the goroutine with m.curg, whose offset differs between releases. */
	u64 entry = go_table_find(&table, "runtime.systemstack").start;
	auto_buffer struct buffer code = {0};

	table.curg_offset = go_curg_offset_in(elf_file_read(file, entry, entry ? 256 : 0, &code));
	return memcpy(NEW(struct function_table), &table, sizeof(table));
}

static void visit_frame_sizes(const struct function_table *table, const struct function *function,
			      rule_visitor *visit, void *context)
{
	/* A signal handler makes it look as if the interrupted code had called these. */
	bool interrupts = !strcmp(function->name, "runtime.asyncPreempt") ||
			  !strcmp(function->name, "runtime.sigpanic");

	for (struct value_walk walk = walk_values(table, function, function->sp_values);
	     next_value(&walk);)
		visit(context, walk.start,
		      go_frame_rule(function->name, interrupts ? RULE_SP_INTERRUPTED : RULE_SP,
				    walk.value));
}

/* RULE_RICH, which nothing can follow here, if the way to the goroutine is not known. */
static u32 rule_to_goroutine(const struct function_table *table, u32 saves)
{
	return table->curg_offset ? rule_if_it_fits(RULE_TO_TASK, table->curg_offset, saves * 8L)
				  : RULE_RICH;
}

/* RULE_NONE unless the function never comes back from the other stack. */
static u32 rule_after_one_way_switch(const struct function_table *table, const char *name)
{
	/* mcall starts the scheduler afresh, and clone a thread. */
	if (!strcmp(name, "runtime.mcall") || !strcmp(name, "runtime.clone"))
		return RULE_ROOT;
	return strcmp(name, "runtime.morestack") != 0 ? RULE_NONE : rule_to_goroutine(table, 0);
}

/* While a function runs on another stack, the sizes of its frame mean nothing. */
static void visit_stack_switch(const struct function_table *table, const struct function *function,
			       rule_visitor *visit, void *context)
{
	auto_buffer struct buffer storage = {0};
	struct bytes code = elf_file_read(
		table->file, function->entry,
		min_u64(function->end - function->entry, MAX_SWITCHER_SIZE), &storage);
	struct instruction last = {.address = function->entry};

	while (code.size && last.effect != EFFECT_LOSE_SP)
		last = decode_instruction(&code, last.address + last.size);

	u64 address = last.address + last.size;
	u32 one_way = rule_after_one_way_switch(table, function->name);
	struct go_switch at = {function->name,
			       value_at(table, function, function->sp_values, address),
			       rule_to_goroutine(table, GO_IN_SYSTEMSTACK)};

	if (one_way && address < function->end) {
		visit(context, address, one_way);
		return;
	}
	for (go_switch_begin(&at); code.size; address += last.size) {
		i32 size = value_at(table, function, function->sp_values, address);
		bool is_back = at.is_back || (at.size && !size);

		last = decode_instruction(&code, address);
		if (size >= 0)
			visit(context, address,
			      is_back ? go_frame_rule(at.name, RULE_SP, size) : at.rule);
		go_switch_follow(&at, &last);
	}
}

void go_table_rules(const struct function_table *table, size_t index, rule_visitor *visit,
		    void *context)
{
	struct function function = read_function(table, index);

	if (starts_with(function.name, "runtime.sigreturn")) {
		visit(context, function.entry - 1, RULE_SIGNAL);
		return;
	}
	/* Go's own tracebacks stop at its signal handler, but the kernel's frame lies beyond. */
	if (function.flags & FLAG_TOP_FRAME && strcmp(function.name, "runtime.sigtramp") != 0) {
		visit(context, function.entry, RULE_ROOT);
		return;
	}
	visit_frame_sizes(table, &function, visit, context);
	if (function.flags & FLAG_WRITES_SP)
		visit_stack_switch(table, &function, visit, context);
}

static struct source_frame frame_at(const struct function_table *table,
				    const struct function *function, const char *name, u64 address)
{
	i32 file = value_at(table, function, function->file_values, address);
	i32 line = value_at(table, function, function->line_values, address);
	struct bytes entry = bytes_from(table->units, (function->unit + (u32)file) * sizeof(u32));
	u32 file_name = bytes_u32(&entry);

	if (file < 0 || line < 0 || entry.failed)
		return (struct source_frame){.name = name};
	return (struct source_frame){name, bytes_string_at(table->files, file_name), line};
}

/*
 * Assembly need not be entered with the goroutine in its register. The wrapper by which it calls a
 * function has that function's name, and no source.
 */
const char *go_table_refusal(const struct function_table *table, size_t index)
{
	struct function function = read_function(table, index);
	const char *file = frame_at(table, &function, function.name, function.entry).file ?: "";
	bool is_compiled = !(function.flags & FLAG_ASSEMBLY) && !ends_with(file, ".s") &&
			   (strcmp(file, "<autogenerated>") != 0 || strpbrk(function.name, "(-["));

	return is_compiled ? NULL : "it is Go assembly";
}

void go_table_inlined_functions(const struct function_table *table, function_name_visitor *visit,
				void *context)
{
	auto_buffer struct buffer storage = {0};
	size_t size = table->inlined_size;

	for (size_t i = 0; i < table->count; i++) {
		struct function function = read_function(table, i);
		i64 count = 0;

		if (function.inline_tree == UINT32_MAX)
			continue;
		/* A call comes after those that it is within, so the last has code of its own. */
		for (struct value_walk walk = walk_values(table, &function, function.inline_values);
		     next_value(&walk);)
			count = walk.value >= count ? walk.value + 1LL : count;

		struct bytes calls =
			elf_file_read(table->file, table->gofunc + function.inline_tree,
				      min_u64(count, MAX_INLINED_CALLS) * size, &storage);

		while (calls.size >= size) {
			const char *name = bytes_string_at(
				table->names, bytes_uint_at(bytes_take(&calls, size),
							    table->inlined_name_at, sizeof(u32)));

			if (strcmp(name, function.name) != 0)
				visit(context, name);
		}
	}
}

/* The call that was inlined at `*address`, which then becomes the address of the call itself. */
static const char *leave_inlined_call(const struct function_table *table,
				      const struct function *function, i32 index, u64 *address)
{
	auto_buffer struct buffer storage = {0};
	size_t size = table->inlined_size, name_at = table->inlined_name_at;
	struct bytes call = elf_file_read(
		table->file, table->gofunc + function->inline_tree + index * size, size, &storage);
	u64 name = bytes_uint_at(call, name_at, sizeof(u32));

	*address = function->entry + bytes_uint_at(call, name_at + sizeof(u32), sizeof(u32));
	/* If gofunc is wrong, these are unlikely to start a name and lie in the function. */
	if (call.size != size || *address >= function->end || name >= table->names.size ||
	    (name && table->names.data[name - 1]))
		return NULL;
	return bytes_string_at(table->names, name);
}

static struct function function_near(const struct function_table *table, u64 address)
{
	size_t low = 0, high = table->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		*(entry_of(table, middle) <= address ? &low : &high) = middle;
	}
	return read_function(table, low);
}

bool go_table_is_entry(const struct function_table *table, u64 address)
{
	struct function function = function_near(table, address);

	return function.entry == address && function.sp_values && function.end > address;
}

u64 go_table_unwrap(const struct function_table *table, u64 entry)
{
	auto_buffer struct buffer storage = {0};
	struct function wrapper = function_near(table, entry);

	if (wrapper.entry != entry || wrapper.wrapped == UINT32_MAX)
		return entry;

	struct bytes offset =
		elf_file_read(table->file, table->gofunc + wrapper.wrapped, sizeof(u32), &storage);
	u64 wrapped = table->text + bytes_u32(&offset);

	return !offset.failed && function_near(table, wrapped).entry == wrapped ? wrapped : entry;
}

bool go_table_is_wrapper(const struct function_table *table, u64 address)
{
	u64 entry = function_near(table, address).entry;

	return go_table_unwrap(table, entry) != entry;
}

bool go_table_locate(const struct function_table *table, u64 address, struct source_frames *found)
{
	struct function function = function_near(table, address);

	if (address < function.entry || address >= function.end || !function.sp_values)
		return false;
	for (found->count = 0; found->count < MAX_INLINE_DEPTH - 1;) {
		i32 index = value_at(table, &function, function.inline_values, address);
		u64 inner = address;

		if (index < 0 || function.inline_tree == UINT32_MAX)
			break;

		const char *name = leave_inlined_call(table, &function, index, &address);

		if (!name) {
			*found = (struct source_frames){1, {{.name = function.name}}};
			return true;
		}
		found->frames[found->count++] = frame_at(table, &function, name, inner);
	}
	found->frames[found->count++] = frame_at(table, &function, function.name, address);
	return true;
}
