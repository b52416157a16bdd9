#include "annotate/instructions.h"

#include <inttypes.h>

#include "annotate/relocations.h"
#include "resolve/capture.h"

struct row {
	struct annotated_instruction shown;
	const struct piece *piece;
	uint64_t offset; /* in the object */
	uint64_t size;
	struct symv_location target; /* without an object if there is none to name */
};

struct listing {
	struct annotator *annotator;
	const struct subject *subject;
	struct annotation *annotation;
	ARRAY(struct row) rows; /* by offset */
	struct disasm *disasm;
	struct relocations relocations;
};

static void listing_release(struct listing *listing)
{
	free(listing->rows.items);
	disasm_destroy(listing->disasm);
	relocations_release(&listing->relocations);
}

/* What lay at that distance from the piece's start, in a process that ran it. */
static struct symv_location locate_near(const struct piece *piece, uint64_t distance)
{
	struct symv_location near = piece->start;
	near.address += distance;
	near.offset += distance;
	if (distance < piece->size)
		return near;
	const struct profile_mapping *mapping = piece->mapping;
	if (!mapping || !mapping->capture)
		return (struct symv_location){ 0 };
	enum object_kind kind = near.object->info->kind;
	enum frame_kind side = object_is_kernel_code(kind) ? FRAME_KERNEL : FRAME_USER;
	uint64_t time_ns = mapping->seen_ns;
	/* A jitdump has the code as it was generated, so its calls are to what was there then. */
	if (kind == OBJECT_JITDUMP) {
		struct located own = capture_locate_frame(mapping->capture, mapping->seen_pid, time_ns,
							  frame_at(side, piece->start.address, false));
		time_ns = own.mapping && own.mapping->time_ns ? own.mapping->time_ns : time_ns;
	}
	return capture_locate_frame(mapping->capture, mapping->seen_pid, time_ns, frame_at(side, near.address, false))
		.location;
}

/* A module's file has no target until it is loaded. An x86 one counts from the instruction's end. */
static const char *name_relocation(struct arena *arena, const struct known_relocation *relocation,
				   const struct code *code, const struct instruction *instruction, uint64_t address)
{
	uint64_t addend = relocation->addend;
	if (code->target.machine == EM_X86_64 && (instruction->has_target || instruction->has_reference))
		addend += address + instruction->size - relocation->place.value;
	if (addend == 0)
		return relocation->symbol;
	bool is_below = (int64_t)addend < 0;
	return arena_printf(arena, "%s%c0x%" PRIx64, relocation->symbol, is_below ? '-' : '+',
			    is_below ? -addend : addend);
}

/* `address` is the instruction's in the file, and `shift` what its text leaves off each address. */
static struct symv_error *find_target(struct listing *listing, const struct code *code,
				      const struct instruction *instruction, uint64_t shift, struct row *row)
{
	uint64_t address = row->shown.address + shift;
	bool is_module = code->file && code->file->type == ET_REL;
	bool calls_through_slot = code->origin == CODE_FILE && instruction->has_reference &&
				  (instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP);
	if (is_module || calls_through_slot)
		TRY(relocations_read(&listing->relocations, code->file));
	const struct known_relocation *relocation =
		is_module ? relocations_find(&listing->relocations, (elf_vaddr){ address }, instruction->size)
		: calls_through_slot ? relocations_find(&listing->relocations, (elf_vaddr){ instruction->reference }, 1)
				     : NULL;
	if (relocation && is_module) {
		row->shown.target = name_relocation(&listing->annotator->arena, relocation, code, instruction, address);
		return row->shown.target ? NULL : error_no_memory();
	}
	if (relocation) {
		/* Other slots are variables, which hold their first target only until the program changes them. */
		const struct elf_section *section = elf_section_at(code->file, relocation->place);
		if (!section || !span_starts_with(span_of_string(section->name), ".got"))
			return NULL;
		if (relocation->symbol[0])
			row->shown.target = relocation->symbol;
		else
			row->target = locate_near(row->piece, relocation->addend - code->address);
	} else if (instruction->has_target) {
		row->target = locate_near(row->piece, instruction->target + shift - code->address);
	}
	return NULL;
}

static struct symv_error *decode_piece(struct listing *listing, const struct piece *piece, const struct code *code)
{
	/* A module's sections each count from zero, as objdump has them. */
	const struct elf_section *section = code->file && code->file->type == ET_REL
						    ? elf_section_at(code->file, (elf_vaddr){ code->address })
						    : NULL;
	uint64_t shift = section ? section->address : 0;
	struct instruction instruction;
	for (uint64_t done = 0; done < code->bytes.size; done += instruction.size) {
		struct span rest = span_after(code->bytes, done);
		struct row row = { .shown = { .address = code->address - shift + done },
				   .piece = piece,
				   .offset = piece->start.offset + done };
		disasm_decode(listing->disasm, rest, row.shown.address, &instruction);
		row.size = instruction.size;
		row.shown.bytes = span_head(rest, instruction.size);
		row.shown.text = arena_string(&listing->annotator->arena, span_of_string(instruction.text));
		TRY(find_target(listing, code, &instruction, shift, &row));
		if (!row.shown.text || !array_append(&listing->rows, row))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *decode_pieces(struct listing *listing)
{
	struct annotation *annotation = listing->annotation;
	for (size_t i = 0; i < listing->subject->pieces.count; i++) {
		const struct piece *piece = &listing->subject->pieces.items[i];
		struct code code;
		TRY(code_find(&listing->annotator->code, &piece->start, piece->size, &code));
		if (!annotation->origin)
			annotation->code_remark = code.remark;
		if (!code.origin)
			continue;
		auto_error struct symv_error *err =
			listing->disasm ? NULL : disasm_create(&code.target, &listing->disasm);
		if (err) {
			annotation->code_remark =
				arena_string(&listing->annotator->arena, span_of_string(symv_error_message(err)));
			return annotation->code_remark ? NULL : error_no_memory();
		}
		annotation->origin = code.origin;
		TRY(decode_piece(listing, piece, &code));
	}
	return NULL;
}

static struct row *row_at(const struct listing *listing, size_t count, uint64_t offset)
{
	struct row *rows = listing->rows.items;
	size_t after = partition_point(i, 0, count, rows[i].offset <= offset);
	return after && offset - rows[after - 1].offset < rows[after - 1].size ? &rows[after - 1] : NULL;
}

static int by_offset(const void *left, const void *right)
{
	return COMPARE(((const struct row *)left)->offset, ((const struct row *)right)->offset);
}

static void describe(const struct subject *subject, const struct symv_result *result, struct row *row)
{
	struct annotated_instruction *shown = &row->shown;
	size_t own_frame = subject_find_frame(subject, result);
	shown->offset = result->offset;
	shown->has_offset = result->flags & SYMV_RESULT_HAS_OFFSET;
	shown->symbol = row->piece ? row->piece->symbol : result->symbol;
	shown->symbol_offset = row->piece ? row->offset - row->piece->start.offset : result->symbol_offset;
	/* Otherwise they are the lines of a function that was folded into the same code. */
	if (own_frame < result->frame_count) {
		shown->frames = result->frames;
		shown->frame_count = own_frame + 1;
	}
}

/* Where the code is not at hand, the places that have samples still are. */
static struct symv_error *add_sampled_places(struct listing *listing)
{
	const struct subject *subject = listing->subject;
	size_t decoded = listing->rows.count;
	for (size_t i = 0; subject->object && i < subject->locations.count; i++) {
		const struct profile_location *location =
			&listing->annotator->profile->locations[subject->locations.items[i]];
		struct row row = { .offset = named_offset(location->place), .size = 1 };
		if (row_at(listing, decoded, row.offset))
			continue;
		describe(subject, location->result, &row);
		row.shown.address = row.shown.has_offset ? row.shown.offset : location->result->address;
		if (!array_append(&listing->rows, row))
			return error_no_memory();
	}
	array_sort(listing->rows.items, listing->rows.count, sizeof(struct row), by_offset);
	size_t kept = 0;
	for (size_t i = 0; i < listing->rows.count; i++)
		if (!kept || listing->rows.items[i].offset != listing->rows.items[kept - 1].offset)
			listing->rows.items[kept++] = listing->rows.items[i];
	listing->rows.count = kept;
	return NULL;
}

static const char *name_target(struct arena *arena, const struct symv_result *target)
{
	scoped(buffer_release) struct buffer name = { 0 };
	if (target->frame_count) {
		buffer_text(&name, target->frames[target->frame_count - 1].function ?: target->symbol ?: "??");
		const char *part = target->symbol ? strstr(target->symbol, ".cold") : NULL;
		if (part && !strstr(buffer_string(&name), ".cold"))
			buffer_text(&name, part);
		format_twins(&name, target);
	} else {
		format_unnamed(&name, target, UNNAMED_FUNCTION);
	}
	if (target->symbol_offset)
		buffer_printf(&name, "+0x%" PRIx64, target->symbol_offset);
	return name.failed ? NULL : arena_string(arena, buffer_span(&name));
}

static struct symv_error *name_rows(struct listing *listing)
{
	size_t count = listing->rows.count;
	struct row *rows = listing->rows.items;
	auto_free struct symv_location *places = calloc(2 * count + 1, sizeof(*places));
	if (!places)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		places[i] = locate_near(rows[i].piece, rows[i].offset - rows[i].piece->start.offset);
		places[count + i] = rows[i].target;
	}
	const struct symv_batch *batch;
	TRY(annotator_name(listing->annotator, places, 2 * count, &batch));
	for (size_t i = 0; i < count; i++) {
		describe(listing->subject, symv_batch_result(batch, i), &rows[i]);
		const struct symv_result *target = symv_batch_result(batch, count + i);
		if (!target->frame_count && !(target->flags & SYMV_RESULT_NAMELESS_FUNCTION))
			continue;
		rows[i].shown.target = name_target(&listing->annotator->arena, target);
		if (!rows[i].shown.target)
			return error_no_memory();
		struct row *reached = rows[i].target.object == rows[i].piece->start.object
					      ? row_at(listing, count, rows[i].target.offset)
					      : NULL;
		if (reached && reached->offset == rows[i].target.offset &&
		    reached->offset != reached->piece->start.offset)
			reached->shown.is_jump_target = true;
	}
	return NULL;
}

/* Of a function into which the subject was inlined, only what came from the subject is shown. */
static void drop_foreign_rows(struct listing *listing)
{
	size_t kept = 0;
	for (size_t i = 0; i < listing->rows.count; i++)
		if (listing->rows.items[i].piece->is_own || listing->rows.items[i].shown.frame_count)
			listing->rows.items[kept++] = listing->rows.items[i];
	listing->rows.count = kept;
}

static struct symv_error *link_samples(struct listing *listing)
{
	struct annotator *annotator = listing->annotator;
	struct annotation *annotation = listing->annotation;
	bool is_any_inside = false;
	for (size_t i = 0; listing->subject->object && i < listing->subject->locations.count; i++) {
		uint32_t number = listing->subject->locations.items[i];
		const struct symv_location *place = annotator->profile->locations[number].place;
		const struct row *row = row_at(listing, listing->rows.count, named_offset(place));
		is_any_inside |=
			row->shown.text && place->offset != row->offset && place->offset != row->offset + row->size;
		TRY(weights_link(&annotator->weights, number,
				 &annotation->instructions[row - listing->rows.items].share, true));
	}
	if (is_any_inside)
		annotation->code_remark = arena_printf(&annotator->arena, "%s. Some samples lie inside an instruction",
						       annotation->code_remark);
	return annotation->code_remark ? NULL : error_no_memory();
}

struct symv_error *instructions_list(struct annotator *annotator, const struct subject *subject,
				     struct annotation *annotation)
{
	scoped(listing_release) struct listing listing = { .annotator = annotator,
							   .subject = subject,
							   .annotation = annotation };
	if (!subject->object)
		annotation->code_remark = "the recording holds this function's name, and no machine code of it";
	else if (subject->object->info->kind == OBJECT_PERF_MAP)
		annotation->code_remark = "a perf map holds no code; have the runtime write a jitdump";
	else
		annotation->code_remark = "nothing says where this function starts and ends";
	TRY(decode_pieces(&listing));
	TRY(name_rows(&listing));
	drop_foreign_rows(&listing);
	TRY(add_sampled_places(&listing));
	annotation->instruction_count = listing.rows.count;
	annotation->instructions =
		arena_array(&annotator->arena, listing.rows.count + 1, sizeof(*annotation->instructions));
	if (!annotation->instructions)
		return error_no_memory();
	for (size_t i = 0; i < listing.rows.count; i++) {
		const struct row *row = &listing.rows.items[i];
		annotation->instructions[i] = row->shown;
		annotation->instructions[i].starts_run =
			i == 0 || (row->shown.text &&
				   (row->piece != row[-1].piece || row->offset != row[-1].offset + row[-1].size));
	}
	return link_samples(&listing);
}
