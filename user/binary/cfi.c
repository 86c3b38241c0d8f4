#include "binary/cfi.h"

#include <dwarf.h>

#define MAX_CIE_SIZE 256 /* real ones take about 30, and each function reads its own again */
#define MAX_REMEMBERED 16
#define MAX_EXPRESSION_SIZE 1024

/* What the functions that share a CIE have in common. */
struct cie {
	u64 code_factor;
	i64 data_factor;
	u8 pointer_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
	struct bytes program;
};

struct fde {
	struct cie cie;
	u64 start, size;
	struct bytes program;
};

/* `origin` is the whole of what is being read, and `address` is where that is loaded. */
static u64 read_pointer(struct bytes *in, u8 encoding, struct bytes origin, u64 address)
{
	u64 here = address + (in->data - origin.data), value = 0;
	bool is_signed = encoding & DW_EH_PE_signed;
	u8 format = encoding & 7;
	size_t size = format == DW_EH_PE_absptr ? sizeof(u64) : (size_t)1 << (format - 1);

	if (format > DW_EH_PE_udata8 || (encoding & 0x70) > DW_EH_PE_pcrel)
		bytes_fail(in);
	else if (format == DW_EH_PE_uleb128)
		value = is_signed ? (u64)bytes_sleb(in) : bytes_varint(in);
	else
		value = is_signed ? (u64)bytes_int(in, size) : bytes_uint(in, size);
	return encoding & DW_EH_PE_pcrel ? here + value : value;
}

/* Splits off an entry. `cie_offset` is where its CIE is, or UINT64_MAX if it is one itself. */
static struct bytes read_entry(const struct cfi *cfi, struct bytes *in, u64 *cie_offset)
{
	u64 length = bytes_u32(in);
	bool is_64_bit = length == UINT32_MAX;
	struct bytes entry = bytes_take(in, is_64_bit ? bytes_u64(in) : length);
	u64 here = entry.data - cfi->section.data;

	if (cfi->is_eh_frame) {
		u32 distance = bytes_u32(&entry);

		*cie_offset = distance ? here - distance : UINT64_MAX;
	} else {
		*cie_offset = bytes_int(&entry, is_64_bit ? 8 : 4);
	}
	return entry;
}

static bool read_augmentation(struct cie *cie, const char *letters, struct bytes data)
{
	for (; *letters; letters++) {
		if (*letters == 'R') {
			cie->pointer_encoding = bytes_u8(&data);
		} else if (*letters == 'S') {
			cie->is_signal_frame = true;
		} else if (*letters == 'L') {
			bytes_u8(&data);
		} else if (*letters == 'P') {
			u8 encoding = bytes_u8(&data);

			read_pointer(&data, encoding & 0xf, data, 0);
		} else if (*letters != 'B' && *letters != 'G') { /* arm64's signing key and tags */
			return false;
		}
	}
	return !data.failed;
}

static bool read_cie(const struct cfi *cfi, u64 offset, struct cie *cie)
{
	struct bytes rest = bytes_from(cfi->section, offset);
	struct bytes in = read_entry(cfi, &rest, &offset);

	if (offset != UINT64_MAX || in.size > MAX_CIE_SIZE)
		return false;

	u8 version = bytes_u8(&in);
	const char *augmentation = bytes_string(&in);

	if (version >= 4 && bytes_uint(&in, 2) != sizeof(u64)) /* address and segment sizes */
		return false;
	*cie = (struct cie){.has_augmentation_data = *augmentation == 'z'};
	cie->code_factor = bytes_varint(&in);
	cie->data_factor = bytes_sleb(&in);
	if ((version == 1 ? bytes_u8(&in) : bytes_varint(&in)) != RETURN_COLUMN)
		return false;
	if (cie->has_augmentation_data
		    ? !read_augmentation(cie, augmentation + 1, bytes_counted(&in))
		    : *augmentation && strcmp(augmentation, "S") != 0)
		return false;
	cie->is_signal_frame |= *augmentation == 'S';
	cie->program = in;
	return !in.failed;
}

/* Consumes an entry of either kind. False unless it was a valid FDE. */
static bool read_fde(const struct cfi *cfi, struct bytes *entries, struct fde *fde)
{
	u64 cie_offset;
	struct bytes in = read_entry(cfi, entries, &cie_offset);

	if (in.failed || cie_offset == UINT64_MAX || !read_cie(cfi, cie_offset, &fde->cie))
		return false;
	fde->start = read_pointer(&in, fde->cie.pointer_encoding, cfi->section, cfi->address);
	fde->size = read_pointer(&in, fde->cie.pointer_encoding & 0xf, cfi->section, 0);
	if (fde->cie.has_augmentation_data)
		bytes_counted(&in);
	fde->program = in;
	/* Linkers leave the entries of the functions that they dropped, at 0 or at -1. */
	return !in.failed && fde->start && fde->start < INT64_MAX && fde->size &&
	       fde->size <= UINT32_MAX;
}

static void cfi_init(struct cfi *cfi, struct bytes section, u64 address, bool is_eh_frame)
{
	struct fde fde;

	*cfi = (struct cfi){.section = section, .address = address, .is_eh_frame = is_eh_frame};
	for (struct bytes in = cfi->section; bytes_uint_at(in, 0, 4);) {
		u32 offset = in.data - cfi->section.data;

		if (read_fde(cfi, &in, &fde))
			vec_push(&cfi->functions, {fde.start, fde.size, offset});
	}
	vec_sort(&cfi->functions, compare_leading_u64);
}

void cfi_init_eh_frame(struct cfi *cfi, const struct elf_file *file)
{
	const struct elf_section *section = elf_file_section(file, ".eh_frame");
	struct buffer storage = {0};
	u64 address = 0, size = 0;

	if (section) {
		address = section->header.sh_addr;
		size = section->header.sh_size;
	} else if (file->eh_frame_header) {
		/* Without section headers, the entries run to their terminator. */
		struct bytes header = elf_file_read(file, file->eh_frame_header, 16, &storage);
		struct bytes pointer = bytes_from(header, 4);

		address = read_pointer(&pointer, bytes_uint_at(header, 1, 1), header,
				       file->eh_frame_header);
		size = pointer.failed ? 0 : MAX_SECTION_SIZE;
	}
	cfi_init(cfi, elf_file_read(file, address, size, &storage), address, true);
	cfi->storage = storage;
}

void cfi_init_debug_frame(struct cfi *cfi, const struct elf_file *file)
{
	cfi_init(cfi, elf_section_bytes(elf_file_section(file, ".debug_frame")), 0, false);
}

void cfi_deinit(struct cfi *cfi)
{
	vec_deinit(&cfi->functions);
	buffer_deinit(&cfi->storage);
}

struct interpreter {
	const struct cfi *cfi;
	const struct fde *fde;
	struct bytes program;
	cfi_row_visitor *visit;
	void *context;
	struct cfi_row row, initial;
	size_t remembered_count;
	struct cfi_row *remembered;
};

static void advance_to(struct interpreter *vm, u64 address)
{
	struct cfi_row *row = &vm->row;

	if (address < row->start)
		bytes_fail(&vm->program);
	row->end = min_u64(address, vm->fde->start + vm->fde->size);
	if (vm->program.failed || row->end == row->start)
		return;
	vm->visit(vm->context, row);
	row->start = row->end;
}

static void advance_by(struct interpreter *vm, u64 steps)
{
	advance_to(vm, vm->row.start + steps * vm->fde->cie.code_factor);
}

static i64 factored(const struct interpreter *vm, u64 value)
{
	return (i64)(value * (u64)vm->fde->cie.data_factor);
}

static struct cfi_register by_offset(const struct interpreter *vm, enum cfi_place place, u64 value)
{
	return (struct cfi_register){.place = place, .offset = factored(vm, value)};
}

static struct bytes read_expression(struct bytes *in)
{
	struct bytes expression = bytes_counted(in);

	if (!expression.size || expression.size > MAX_EXPRESSION_SIZE)
		bytes_fail(in);
	return expression;
}

/* The instructions that set the rule of one register. */
static void set_register(struct interpreter *vm, u8 opcode, u64 number)
{
	struct bytes *in = &vm->program;
	struct cfi_register saved = {.place = CFI_UNCHANGED};
	struct bytes expression;

	switch (opcode) {
	case DW_CFA_offset:
	case DW_CFA_offset_extended:
		saved = by_offset(vm, CFI_AT_OFFSET, bytes_varint(in));
		break;
	case DW_CFA_offset_extended_sf:
		saved = by_offset(vm, CFI_AT_OFFSET, bytes_sleb(in));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		saved = by_offset(vm, CFI_AT_OFFSET, -bytes_varint(in));
		break;
	case DW_CFA_val_offset:
		saved = by_offset(vm, CFI_IS_OFFSET, bytes_varint(in));
		break;
	case DW_CFA_val_offset_sf:
		saved = by_offset(vm, CFI_IS_OFFSET, bytes_sleb(in));
		break;
	case DW_CFA_register:
		saved = (struct cfi_register){.place = CFI_IN_REGISTER, .number = bytes_varint(in)};
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		expression = read_expression(in);
		saved.place = opcode == DW_CFA_expression ? CFI_AT_EXPRESSION : CFI_IS_EXPRESSION;
		saved.expression = expression.data;
		saved.expression_size = expression.size;
		break;
	case DW_CFA_undefined:
		saved.place = CFI_UNDEFINED;
		break;
	case DW_CFA_same_value:
		break;
	case DW_CFA_restore:
	case DW_CFA_restore_extended:
		if (number < REGISTER_COUNT)
			saved = vm->initial.registers[number];
		break;
	default:
		bytes_fail(in);
	}
	/* Vector registers and the like play no part in unwinding. */
	if (number < REGISTER_COUNT)
		vm->row.registers[number] = saved;
}

static void run_instruction(struct interpreter *vm, u8 opcode)
{
	struct bytes *in = &vm->program;
	struct cfi_row *row = &vm->row;
	u64 location = row->start;
	u8 operand = opcode & 0x3f;

	switch (opcode & 0xc0 ?: opcode) {
	case DW_CFA_advance_loc:
		advance_by(vm, operand);
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance_by(vm, bytes_uint(in, (size_t)1 << (opcode - DW_CFA_advance_loc1)));
		break;
	case DW_CFA_set_loc:
		advance_to(vm, read_pointer(in, vm->fde->cie.pointer_encoding, vm->cfi->section,
					    vm->cfi->address));
		break;
	case DW_CFA_offset:
	case DW_CFA_restore:
		set_register(vm, opcode & 0xc0, operand);
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		row->cfa_expression.size = 0;
		row->cfa_register = bytes_varint(in);
		if (opcode == DW_CFA_def_cfa)
			row->cfa_offset = (i64)bytes_varint(in);
		else if (opcode == DW_CFA_def_cfa_sf)
			row->cfa_offset = factored(vm, bytes_sleb(in));
		break;
	case DW_CFA_def_cfa_offset:
		row->cfa_offset = (i64)bytes_varint(in);
		break;
	case DW_CFA_def_cfa_offset_sf:
		row->cfa_offset = factored(vm, bytes_sleb(in));
		break;
	case DW_CFA_def_cfa_expression:
		row->cfa_expression = read_expression(in);
		break;
	case DW_CFA_remember_state:
		if (vm->remembered_count == MAX_REMEMBERED)
			bytes_fail(in);
		else
			vm->remembered[vm->remembered_count++] = *row;
		break;
	case DW_CFA_restore_state:
		if (vm->remembered_count)
			*row = vm->remembered[--vm->remembered_count];
		else
			bytes_fail(in);
		row->start = location;
		break;
	case DW_CFA_GNU_args_size:
		bytes_varint(in);
		break;
	case DW_CFA_GNU_window_save: /* on arm64: toggles the signing of the return address */
	case DW_CFA_nop:
		break;
	default:
		set_register(vm, opcode, bytes_varint(in));
	}
}

static bool run_program(struct interpreter *vm, struct bytes program)
{
	vm->program = program;
	while (vm->program.size)
		run_instruction(vm, bytes_u8(&vm->program));
	return !vm->program.failed;
}

u64 cfi_visit_rows(const struct cfi *cfi, const struct cfi_function *function,
		   cfi_row_visitor *visit, void *context)
{
	struct bytes entry = bytes_from(cfi->section, function->offset);
	struct cfi_row remembered[MAX_REMEMBERED];
	struct fde fde;

	if (!read_fde(cfi, &entry, &fde))
		return function->start;

	struct interpreter vm = {
		.cfi = cfi,
		.fde = &fde,
		.visit = visit,
		.context = context,
		.row = {.start = fde.start,
			.is_signal_frame = fde.cie.is_signal_frame,
			.cfa_register = UINT64_MAX},
		.remembered = remembered,
	};

	if (run_program(&vm, fde.cie.program)) {
		vm.initial = vm.row;
		if (run_program(&vm, fde.program))
			advance_to(&vm, fde.start + fde.size);
	}
	return vm.row.start;
}

struct row_search {
	u64 address;
	struct cfi_row *found;
};

static void keep_if_wanted(void *context, const struct cfi_row *row)
{
	const struct row_search *search = context;

	if (row->start <= search->address && search->address < row->end)
		*search->found = *row;
}

bool cfi_find_row(const struct cfi *cfi, u64 address, struct cfi_row *row)
{
	const struct cfi_function *function = vec_floor(&cfi->functions, address);

	return function && address < cfi_visit_rows(cfi, function, keep_if_wanted,
						    &(struct row_search){address, row});
}
