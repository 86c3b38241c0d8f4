#include "process/unwind_table.h"

#include "abi/unwind_table.h"
#include "base/text.h"
#include "binary/code_flow.h"
#include "binary/frame_state.h"
#include "process/unwinder.h"

#define CODE_PAGE_SIZE 4096
#define MAX_ROWS (32 * MIB)
#define MAX_INFERRED_SIZE (32 * MIB) /* of code in one file; more is left to frame pointers */
#define LEAST_BUILTINS_SIZE (256 * KIB)
#define MAX_PROLOGUE_DISTANCE (8 * KIB) /* on average, in code that keeps frame pointers */
#define READ_AHEAD (256 * KIB)
#define PIECES_PER_CHECK 64
#define LANDING_PAD_SIZE 4 /* endbr64, or arm64's bti or nop */

/* In the order of preference, for code that two of them cover. */
enum origin {
	FROM_TOOLCHAIN,
	FROM_EH_FRAME,
	FROM_DEBUG_FRAME,
	FROM_INSTRUCTIONS,
	FROM_FRAME_POINTERS,
	FROM_NOWHERE
};

struct piece {
	struct address_range range;
	enum origin origin;
	u32 index; /* among its origin's functions */
};

struct builder {
	struct unwind_table *table;
	const struct elf_file *file;
	const struct toolchain *toolchain;
	const struct function_table *functions;
	struct code_flow *flow;
	VEC(struct piece) pieces;
	range_list entries; /* of the functions that have symbols */
	address_list roots; /* see struct toolchain */
	size_t inferred_size;
	bool has_builtins;    /* see struct unwinder */
	struct buffer window; /* of code: the gaps between functions are many and small */
	u64 window_address;
	VEC(u64) words;
	size_t index_size;
};

struct table_view {
	const struct unwind_table *table;
};

static __u64 table_word(const struct table_view *view, __u32 position)
{
	return position < view->table->word_count ? view->table->words[position] : 0;
}

static struct address_range code_extent(const struct elf_file *file)
{
	struct address_range code = {UINT64_MAX, 0};

	vec_for_each(segment, &file->segments) {
		if (!segment->is_code || !segment->size)
			continue;
		code.start = min_u64(code.start, segment->address & -(u64)CODE_PAGE_SIZE);
		code.end = max_u64(code.end,
				   align_up(segment->address + segment->size, CODE_PAGE_SIZE));
	}
	if (!file->is_native || code.end <= code.start || code.end - code.start > MAX_CODE_SIZE)
		return (struct address_range){0};
	return code;
}

static void add_piece(struct builder *builder, struct address_range range, enum origin origin,
		      u32 index)
{
	struct address_range code = builder->table->code;

	if (range.start >= code.start && range.start < range.end && range.end <= code.end)
		vec_push(&builder->pieces, {range, origin, index});
}

static struct address_range range_of(const struct cfi_function *function)
{
	return (struct address_range){function->start, function->start + function->size};
}

static void add_cfi_pieces(struct builder *builder, const struct cfi *cfi, enum origin origin)
{
	vec_for_each(function, &cfi->functions)
		add_piece(builder, range_of(function), origin, function - cfi->functions.items);
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;

	return COMPARE(a->range.start, b->range.start) ?: COMPARE(a->origin, b->origin);
}

static void sort_without_overlaps(struct builder *builder)
{
	size_t kept = 0;

	vec_sort(&builder->pieces, compare_pieces);
	vec_for_each(piece, &builder->pieces)
		if (!kept || piece->range.start >= builder->pieces.items[kept - 1].range.end)
			builder->pieces.items[kept++] = *piece;
	builder->pieces.count = kept;
}

static struct bytes read_code(struct builder *builder, struct address_range range)
{
	u64 size = range.end - range.start;
	struct bytes code = bytes_slice(buffer_bytes(&builder->window),
					range.start - builder->window_address, size);

	if (!code.failed)
		return code;
	builder->window_address = range.start;
	/* The window is used again and again, so it counts once. */
	if (builder->file->budget)
		add_to(&builder->file->budget->bytes, builder->window.size);
	return bytes_slice(elf_file_read(builder->file, range.start, max_u64(size, READ_AHEAD),
					 &builder->window),
			   0, size);
}

/* In code that keeps none, to follow them would skip callers, and the stack would seem whole. */
static bool keeps_frame_pointers(struct builder *builder, struct address_range range)
{
	range.end = min_u64(range.end, range.start + READ_AHEAD);

	struct bytes code = read_code(builder, range);
	size_t wanted = code.size / MAX_PROLOGUE_DISTANCE + 1;

	for (const u8 *at;
	     wanted && code.size &&
	     (at = memmem(code.data, code.size, &machine.sets_frame_pointer, sizeof(u32)));
	     wanted--)
		code = bytes_from(code, at - code.data + sizeof(u32));
	return !wanted;
}

static void add_gap(struct builder *builder, struct address_range gap)
{
	if (gap.start >= gap.end)
		return;

	u64 size = gap.end - gap.start, taken = 0;
	bool is_read = size <= MAX_INFERRED_SIZE - builder->inferred_size &&
		       !(builder->has_builtins && size >= LEAST_BUILTINS_SIZE);

	if (is_read)
		taken = code_flow_add(builder->flow, gap.start, read_code(builder, gap),
				      &builder->entries);
	builder->inferred_size += taken;
	add_piece(builder, (struct address_range){gap.start, gap.start + taken}, FROM_INSTRUCTIONS,
		  0);
	gap.start += taken;
	if (gap.start < gap.end && (!is_read || code_flow_is_full(builder->flow))) {
		bool may_guess = builder->has_builtins || keeps_frame_pointers(builder, gap);

		add_piece(builder, gap, may_guess ? FROM_FRAME_POINTERS : FROM_NOWHERE, 0);
	}
}

/* Sections say best what is code: a segment can hold constants too. */
static void find_code_regions(const struct elf_file *file, range_list *regions)
{
	vec_for_each(section, &file->sections)
		if (section->header.sh_flags & SHF_EXECINSTR)
			vec_push(regions, {section->header.sh_addr,
					   section->header.sh_addr + section->header.sh_size});
	vec_for_each(segment, &file->segments)
		if (segment->is_code && !file->sections.count)
			vec_push(regions, {segment->address, segment->address + segment->size});
	vec_sort(regions, compare_leading_u64);
}

static void add_gaps(struct builder *builder)
{
	size_t described = builder->pieces.count, next = 0;
	u64 at = builder->table->code.start;
	auto_vec range_list regions = {0};

	find_code_regions(builder->file, &regions);
	vec_for_each(region, &regions) {
		u64 end = min_u64(region->end, builder->table->code.end);

		for (at = max_u64(at, region->start);
		     next < described && builder->pieces.items[next].range.start < end; next++) {
			struct address_range range = builder->pieces.items[next].range;

			add_gap(builder, (struct address_range){at, range.start});
			at = max_u64(at, range.end);
		}
		add_gap(builder, (struct address_range){at, end});
		at = max_u64(at, end);
	}
}

/* A later rule overrides any at or after its address, and one that changes nothing is dropped. */
static void add_row(void *context, u64 address, u32 rule)
{
	struct builder *builder = context;
	struct address_range code = builder->table->code;
	u64 offset = address - code.start;

	if (address < code.start || address >= code.end)
		return;
	while (builder->words.count > builder->index_size &&
	       *vec_last(&builder->words) >> 32 >= offset)
		builder->words.count--;
	if (builder->words.count - builder->index_size >= MAX_ROWS)
		rule = RULE_NONE;
	if (builder->words.count == builder->index_size || (u32)*vec_last(&builder->words) != rule)
		vec_push(&builder->words, offset << 32 | rule);
}

/* glibc marks a program's entry as the root only after its landing pad, where each exec ends. */
static void add_cfi_rule(void *context, u64 address, u32 rule)
{
	struct builder *builder = context;
	u64 entry = builder->file->entry;
	bool follows_pad = rule_kind(rule) == RULE_ROOT && address == entry + LANDING_PAD_SIZE;

	add_row(builder, follows_pad ? entry : address, rule);
}

static void add_cfi_row(void *context, const struct cfi_row *row)
{
	cfi_row_rules(row, add_cfi_rule, context);
}

/* Padding is left with the rule before it, which nearly halves the table. */
static void add_rows(struct builder *builder, const struct piece *piece)
{
	struct unwind_table *table = builder->table;
	struct cfi *cfi = piece->origin == FROM_EH_FRAME ? &table->eh_frame : &table->debug_frame;
	u64 end;

	switch (piece->origin) {
	case FROM_TOOLCHAIN:
		builder->toolchain->visit_rules(builder->functions, piece->index, add_row, builder);
		break;
	case FROM_EH_FRAME:
	case FROM_DEBUG_FRAME:
		end = cfi_visit_rows(cfi, &cfi->functions.items[piece->index], add_cfi_row,
				     builder);
		if (end < piece->range.end)
			add_row(builder, end, RULE_NONE);
		break;
	case FROM_INSTRUCTIONS:
		code_flow_rules(builder->flow, piece->range, add_row, builder);
		code_flow_functions(builder->flow, piece->range, &table->functions);
		return;
	case FROM_FRAME_POINTERS:
		add_row(builder, piece->range.start, GUESSED_RULE);
		return;
	case FROM_NOWHERE:
		add_row(builder, piece->range.start, RULE_NONE);
		return;
	}
	vec_push(&table->functions, piece->range);
}

/* A caller is looked up by the byte before its return address, where no instruction begins. */
static void insert_root(struct builder *builder, u64 root)
{
	struct address_range code = builder->table->code;
	size_t at = builder->words.count;
	u64 offset = root - code.start;

	if (root <= code.start || root >= code.end || at - builder->index_size + 2 > MAX_ROWS)
		return;
	while (builder->words.items[at - 1] >> 32 > offset)
		at--;

	auto_vec VEC(u64) later = {0};
	u32 rule = (u32)builder->words.items[at - 1];

	for (size_t i = at; i < builder->words.count; i++)
		vec_push(&later, builder->words.items[i]);
	add_row(builder, root - 1, rule_make(RULE_ROOT, 0, 0));
	add_row(builder, root, rule);
	vec_for_each(word, &later)
		vec_push(&builder->words, *word);
}

static void fill_index(u64 *words, size_t index_size, size_t count)
{
	size_t row = index_size;

	for (u64 bucket = 0; bucket < index_size; bucket++) {
		while (row + 1 < count && words[row + 1] >> 32 <= bucket << TABLE_BUCKET_BITS)
			row++;

		size_t first = row;

		while (row + 1 < count && words[row + 1] >> 32 >> TABLE_BUCKET_BITS == bucket)
			row++;
		words[bucket] = pair_key(row - first, first);
	}
}

static void fill_table(struct builder *builder)
{
	struct unwind_table *table = builder->table;

	builder->index_size = (table->code.end - table->code.start) >> TABLE_BUCKET_BITS;
	vec_reserve(&builder->words, builder->index_size);
	builder->words.count = builder->index_size;
	add_row(builder, table->code.start, RULE_NONE);
	for (size_t i = 0; i < builder->pieces.count; i++) {
		if (i % PIECES_PER_CHECK == 0 && !read_budget_take(builder->file->budget, 0))
			break;
		add_rows(builder, &builder->pieces.items[i]);
	}
	if (builder->pieces.count)
		add_row(builder, vec_last(&builder->pieces)->range.end, RULE_NONE);
	vec_for_each(root, &builder->roots)
		insert_root(builder, *root);
	fill_index(builder->words.items, builder->index_size, builder->words.count);
	table->word_count = builder->words.count;
	table->words = xreallocarray(builder->words.items, table->word_count, sizeof(u64));
}

void unwind_table_init(struct unwind_table *table, const struct elf_file *file,
		       const struct toolchain *toolchain, const struct function_table *functions,
		       const struct symbols *symbols)
{
	struct builder builder = {table, file, toolchain, functions};

	*table = (struct unwind_table){.code = code_extent(file)};
	if (!table->code.end)
		return;

	cfi_init_eh_frame(&table->eh_frame, file);
	/* It would repeat the toolchain's table, without the marks of roots and stack switches. */
	if (!functions)
		cfi_init_debug_frame(&table->debug_frame, file);
	for (size_t i = 0; functions && i < toolchain->count(functions); i++)
		add_piece(&builder, toolchain->range(functions, i), FROM_TOOLCHAIN, i);
	add_cfi_pieces(&builder, &table->eh_frame, FROM_EH_FRAME);
	add_cfi_pieces(&builder, &table->debug_frame, FROM_DEBUG_FRAME);
	sort_without_overlaps(&builder);

	/* A function's cold part has a symbol, but begins with the frame already in place. */
	vec_for_each(symbol, &symbols->sorted)
		if (!memmem(symbol->name, strnlen(symbol->name, KIB), ".cold", strlen(".cold")))
			vec_push(&builder.entries,
				 {symbol->address, symbol->address + symbol->size});
	for_each_unwinder(unwinder)
		for (size_t i = 0; unwinder->builtins_symbol && i < symbols->sorted.count; i++)
			builder.has_builtins |= starts_with(symbols->sorted.items[i].name,
							    unwinder->builtins_symbol);
	for_each_toolchain(each)
		if (each->find_stack_roots)
			each->find_stack_roots(file, symbols, &builder.roots);
	builder.flow = code_flow_create();
	add_gaps(&builder);
	code_flow_solve(builder.flow, file->entry);
	sort_without_overlaps(&builder);
	fill_table(&builder);

	code_flow_destroy(builder.flow);
	buffer_deinit(&builder.window);
	vec_deinit(&builder.entries);
	vec_deinit(&builder.roots);
	vec_deinit(&builder.pieces);
}

void unwind_table_deinit(struct unwind_table *table)
{
	if (!table->words_are_borrowed)
		free(table->words);
	vec_deinit(&table->functions);
	cfi_deinit(&table->eh_frame);
	cfi_deinit(&table->debug_frame);
	inferred_rules_deinit(&table->inferred_rules);
}

u32 unwind_table_rule(const struct unwind_table *table, u64 address)
{
	if (address < table->code.start || address >= table->code.end)
		return RULE_NONE;
	return table_find_rule(&(struct table_view){table}, address - table->code.start);
}

bool unwind_table_row(const struct unwind_table *table, u64 address, struct cfi_row *row)
{
	return cfi_find_row(&table->eh_frame, address, row) ||
	       cfi_find_row(&table->debug_frame, address, row);
}

u32 unwind_table_inferred_rule(struct unwind_table *table, const struct elf_file *file, u64 address)
{
	const struct cfi_function *function = vec_floor(&table->eh_frame.functions, address);

	/* The cold part of a function begins with a frame in place, and is a compiler's work. */
	if (!function || address - function->start >= function->size ||
	    unwind_table_rule(table, function->start) != rule_make(RULE_SP, ENTRY_HEIGHT, 0))
		return RULE_NONE;
	return inferred_rule(&table->inferred_rules, file, range_of(function), address);
}

void unwind_table_move(struct unwind_table *table, u64 *destination)
{
	memcpy(destination, table->words, table->word_count * sizeof(u64));
	free(table->words);
	table->words = destination;
	table->words_are_borrowed = true;
}
