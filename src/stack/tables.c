#include "stack/tables.h"

#include "base/time.h"
#include "model/object.h"
#include "stack/cfi/frame_program.h"
#include "stack/interpreter.h"
#include "stack/runtime.h"
#include "stack/stubs.h"

enum {
	/* The dynamic loader's entry code is the longest: it makes its second call about 60 bytes in. */
	ENTRY_CODE_SIZE = 96,
	CLONE_GAP_SIZE = 16,
	CONTEXT_START_SIZE = 64,
};

struct unwind_tables {
	struct elf *elf;
	uint64_t serial;
	struct frame_section eh_frame;
	const struct runtime *runtime; /* NULL for none */
	void *runtime_tables;
	struct interpreter interpreter;         /* without ops for none; its bias is zero */
	char refusal[INTERPRETER_REFUSAL_SIZE]; /* empty unless that cannot be read */

	pthread_mutex_t lock; /* guards the loading of the rest */
	bool debug_frame_loaded;
	unwind_debug_file_finder *find_debug_file;
	void *context;
	struct elf *debug_file;
	struct frame_section debug_frame;
};

static const struct elf_segment *header_segment(const struct elf *elf)
{
	for (size_t i = 0; i < elf->segment_count; i++) {
		if (elf->segments[i].type == PT_GNU_EH_FRAME)
			return &elf->segments[i];
	}
	return NULL;
}

static struct span header_bytes(const struct elf *elf)
{
	const struct elf_segment *segment = header_segment(elf);
	struct span bytes;
	return segment && span_slice(elf->bytes, segment->offset, segment->file_size, &bytes) ? bytes
											      : span_of(NULL, 0);
}

static struct frame_section locate_eh_frame(const struct elf *elf)
{
	const struct elf_segment *header = header_segment(elf);
	const struct elf_section *named = elf_section_named(elf, ".eh_frame");
	struct frame_section section = { 0 };
	bool has_header =
		header && frame_section_read_header(&section, header_bytes(elf), (elf_vaddr){ header->address });
	if (named && (!has_header || section.address.value != named->address))
		return (struct frame_section){ .bytes = elf_section_raw(elf, named), .address = { named->address } };
	if (has_header)
		section.bytes = elf_bytes_at(elf, section.address);
	return section;
}

static void describe_interpreter(struct unwind_tables *tables)
{
	const struct elf *elf = tables->elf;
	struct interpreter *interpreter = &tables->interpreter;
	interpreter->ops = interpreter_of_file(elf);
	if (!interpreter->ops || !interpreter->ops->describe(elf, interpreter, tables->refusal))
		return;
	interpreter->facts.language = interpreter->ops->language;
	uint64_t start = UINT64_MAX, end = 0;
	for (size_t i = 0; i < elf->segment_count; i++) {
		if (elf->segments[i].type != PT_LOAD)
			continue;
		start = MIN(start, elf->segments[i].address);
		end = MAX(end, elf->segments[i].address + elf->segments[i].memory_size);
	}
	interpreter->image_start = start;
	interpreter->image_size = end > start ? end - start : 0;
}

struct symv_error *unwind_tables_create_for_elf(struct elf *elf, unwind_debug_file_finder *find_debug_file,
						void *context, struct unwind_tables **ret)
{
	auto_unwind_tables struct unwind_tables *tables = malloc(sizeof(*tables));
	if (!tables)
		return error_no_memory();
	*tables = (struct unwind_tables){
		.elf = elf_ref(elf),
		.serial = hash_pair((uintptr_t)tables, monotonic_ns()),
		.eh_frame = locate_eh_frame(elf),
		.runtime = runtime_of_file(elf),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.find_debug_file = find_debug_file,
		.context = context,
	};
	if (tables->runtime && !(tables->runtime_tables = tables->runtime->open(elf)))
		return error_no_memory();
	describe_interpreter(tables);
	TRY(frame_section_index(&tables->eh_frame, NULL));
	*ret = take_ptr(tables);
	return NULL;
}

struct symv_error *unwind_tables_create(struct blob *file, const char *name, struct unwind_tables **ret)
{
	auto_elf struct elf *elf = NULL;
	TRY(elf_create_lenient(file, name, &elf));
	return unwind_tables_create_for_elf(elf, NULL, NULL, ret);
}

void unwind_tables_destroy(struct unwind_tables *tables)
{
	if (!tables)
		return;
	frame_section_release(&tables->eh_frame);
	frame_section_release(&tables->debug_frame);
	free(tables->runtime_tables);
	elf_unref(tables->debug_file);
	elf_unref(tables->elf);
	free(tables);
}

const struct machine *unwind_tables_machine(const struct unwind_tables *tables)
{
	return machine_of(tables->elf->machine);
}

struct span unwind_tables_bytes(const struct unwind_tables *tables, file_offset offset)
{
	return span_after(tables->elf->bytes, (size_t)offset.value);
}

enum hidden_callers unwind_tables_find_hidden_callers(const struct unwind_tables *tables, file_offset offset,
						      uint64_t address, struct stack_switch *at)
{
	elf_vaddr in_file;
	if (!tables || !tables->runtime ||
	    !segments_address_of(tables->elf->code_segments, tables->elf->code_segment_count, offset, &in_file))
		return HIDDEN_CALLERS_UNKNOWN;
	at->bias = address - in_file.value;
	return tables->runtime->find_hidden_callers(tables->runtime_tables, at);
}

bool unwind_tables_have_interpreter(const struct unwind_tables *tables)
{
	return tables && tables->interpreter.ops;
}

const char *unwind_tables_interpreter_refusal(const struct unwind_tables *tables)
{
	return tables && tables->refusal[0] ? tables->refusal : NULL;
}

bool unwind_tables_interpreter(const struct unwind_tables *tables, file_offset offset, uint64_t address,
			       struct interpreter *ret)
{
	elf_vaddr in_file;
	if (!unwind_tables_have_interpreter(tables) || tables->refusal[0] ||
	    !segments_address_of(tables->elf->code_segments, tables->elf->code_segment_count, offset, &in_file))
		return false;
	*ret = tables->interpreter;
	ret->facts.bias = address - in_file.value;
	return true;
}

bool unwind_tables_function_around(const struct unwind_tables *tables, file_offset offset, uint64_t *ret_before,
				   uint64_t *ret_size)
{
	elf_vaddr address;
	struct frame_entry entry;
	if (!segments_address_of(tables->elf->code_segments, tables->elf->code_segment_count, offset, &address) ||
	    frame_section_find(&tables->eh_frame, address, &entry) != FRAME_ENTRY_FOUND)
		return false;
	*ret_before = address.value - entry.start.value;
	*ret_size = entry.size;
	return true;
}

uint64_t unwind_tables_serial(const struct unwind_tables *tables)
{
	return tables->serial;
}

/* A runtime's .debug_frame says less than its own tables, and nothing of the functions that switch stacks. */
static const struct elf_section *debug_frame_section(const struct elf *elf)
{
	const struct elf_section *section = elf_section_named(elf, ".debug_frame");
	return elf_section_has_bytes(section) && !runtime_of_file(elf) ? section : NULL;
}

struct symv_error *unwind_visit_bytes(const struct elf *elf, struct span bytes, unwind_range_visitor *visit,
				      void *context)
{
	return bytes.size ? visit(context, (file_offset){ (uint64_t)(bytes.data - elf->bytes.data) }, bytes.size)
			  : NULL;
}

/* With what tells its live entries from the discarded: the linker's mark, and then the symbols. */
static struct symv_error *visit_debug_frame(const struct elf *elf, unwind_range_visitor *visit, void *context)
{
	if (!debug_frame_section(elf))
		return NULL;
	TRY(unwind_visit_bytes(elf, elf_section_raw(elf, debug_frame_section(elf)), visit, context));
	TRY(unwind_visit_bytes(elf, elf_section_raw(elf, elf_section_named(elf, ".comment")), visit, context));
	if (!elf_keeps_discarded_offsets(elf))
		return NULL;
	return unwind_visit_bytes(elf, elf_section_raw(elf, elf_section_of_type(elf, SHT_SYMTAB)), visit, context);
}

struct symv_error *unwind_visit_needed_ranges(struct blob *file, const char *name, unwind_range_visitor *visit,
					      void *context)
{
	auto_elf struct elf *elf = NULL;
	TRY(elf_create_lenient(file, name, &elf));
	/* The header comes first, since it may be all that tells where .eh_frame is. */
	TRY(unwind_visit_bytes(elf, header_bytes(elf), visit, context));
	TRY(unwind_visit_bytes(elf, locate_eh_frame(elf).bytes, visit, context));
	TRY(visit_debug_frame(elf, visit, context));
	const struct runtime *runtime = runtime_of_file(elf);
	for (size_t i = 0; i < elf->section_count; i++) {
		if (elf_section_is_plt(&elf->sections[i]) || (runtime && runtime->needs_section(&elf->sections[i])))
			TRY(unwind_visit_bytes(elf, elf_section_raw(elf, &elf->sections[i]), visit, context));
	}
	const struct interpreter_ops *interpreter = interpreter_of_file(elf);
	return interpreter ? interpreter->visit_needed_ranges(elf, visit, context) : NULL;
}

static struct symv_error *load_debug_frame(struct unwind_tables *tables)
{
	const struct elf *elf = tables->elf;
	if (!debug_frame_section(elf) && tables->find_debug_file)
		elf = tables->debug_file = tables->find_debug_file(tables->context);
	if (!elf)
		return NULL;
	tables->debug_frame.is_debug_frame = true;
	TRY(elf_section_data(elf, debug_frame_section(elf), &tables->debug_frame.bytes));
	if (!tables->debug_frame.bytes.size || !elf_keeps_discarded_offsets(elf))
		return frame_section_index(&tables->debug_frame, NULL);
	scoped(function_symbols_release) struct function_symbols live = { 0 };
	TRY(function_symbols_read(elf, &live));
	return frame_section_index(&tables->debug_frame, &live);
}

/* One that cannot be loaded has no entries, which marks the stacks that needed it. */
static const struct frame_section *debug_frame(struct unwind_tables *tables)
{
	hold_lock(&tables->lock);
	if (!tables->debug_frame_loaded)
		symv_error_destroy(load_debug_frame(tables));
	tables->debug_frame_loaded = true;
	return &tables->debug_frame;
}

static bool rule_from_section(const struct machine *machine, const struct frame_section *section, elf_vaddr address,
			      struct rule *ret)
{
	struct frame_entry entry;
	enum frame_search found = frame_section_find(section, address, &entry);
	if (found == FRAME_ENTRY_FOUND)
		frame_program_compile(machine, section, &entry, address, ret);
	else if (found == FRAME_ENTRY_CORRUPT)
		*ret = (struct rule){ .kind = RULE_CORRUPT };
	return found != FRAME_ENTRY_ABSENT;
}

/*
 * Entry code often has no table. Where a file has none at all, nothing shows where that code ends, and a function
 * just behind it would pass for the thread's first.
 */
static bool is_entry_code(const struct unwind_tables *tables, elf_vaddr address)
{
	uint64_t entry_point = tables->elf->entry;
	if (entry_point == 0 || address.value - entry_point >= ENTRY_CODE_SIZE || tables->eh_frame.bytes.size == 0)
		return false;
	struct frame_entry entry;
	for (elf_vaddr between = { entry_point }; between.value < address.value; between.value++) {
		if (frame_section_find(&tables->eh_frame, between, &entry) != FRAME_ENTRY_ABSENT)
			return false;
	}
	/* A library's entry point is often just the start of its text. Unlike the loader, it has an .init. */
	return !elf_section_named(tables->elf, ".init");
}

/* The entry within a few bytes before or after an address that has none. */
static bool find_neighbour(const struct frame_section *section, elf_vaddr address, int direction,
			   struct frame_entry *ret)
{
	for (int distance = 1; distance <= CLONE_GAP_SIZE; distance++) {
		elf_vaddr near = { address.value + (uint64_t)(direction * distance) };
		if (frame_section_find(section, near, ret) == FRAME_ENTRY_FOUND)
			return true;
	}
	return false;
}

/*
 * Both threads return from clone's system call, so glibc ends its entry just before that, and starts the new thread's
 * a few instructions later. For the caller, the last row still holds between the two.
 */
static bool rule_for_clone(const struct unwind_tables *tables, const struct machine *machine, elf_vaddr address,
			   struct rule *ret)
{
	const struct frame_section *section = &tables->eh_frame;
	struct frame_entry before;
	struct frame_entry after;
	if (!find_neighbour(section, address, 1, &after) || after.start.value == tables->elf->entry ||
	    !find_neighbour(section, address, -1, &before))
		return false;
	frame_program_compile(machine, section, &after, after.start, ret);
	if (ret->kind != RULE_OUTERMOST) {
		*ret = (struct rule){ .kind = RULE_UNCOVERED };
		return false;
	}
	frame_program_compile(machine, section, &before, (elf_vaddr){ before.start.value + before.size - 1 }, ret);
	ret->flags |= RULE_AFTER_CLONE;
	return true;
}

/* On x86-64, glibc's is a short function of its own, whose table does not say that it has no caller. */
static bool is_context_start(const struct unwind_tables *tables, const struct machine *machine, elf_vaddr address)
{
	struct frame_entry entry;
	return machine->elf_machine == EM_X86_64 &&
	       frame_section_find(&tables->eh_frame, address, &entry) == FRAME_ENTRY_FOUND &&
	       entry.start.value == address.value && entry.size <= CONTEXT_START_SIZE;
}

void unwind_tables_compile(struct unwind_tables *tables, const struct machine *machine, file_offset offset,
			   bool is_return, struct rule *ret)
{
	const struct elf *elf = tables->elf;
	elf_vaddr address;
	*ret = (struct rule){ .kind = RULE_NO_TABLES };
	if (elf->machine != machine->elf_machine || elf_word_size(elf) != machine->word_size || elf->big_endian ||
	    !segments_address_of(elf->code_segments, elf->code_segment_count, offset, &address))
		return;
	if (tables->eh_frame.bytes.size)
		ret->kind = RULE_UNCOVERED;
	if (!elf->is_64) {
		rule_from_section(machine, &tables->eh_frame, address, ret);
		return;
	}
	if (stub_rule_for_signal_return(machine, elf, (elf_vaddr){ address.value + is_return }, ret) ||
	    rule_from_section(machine, &tables->eh_frame, address, ret) ||
	    (tables->runtime && tables->runtime->find_rule(tables->runtime_tables, machine, address, is_return, ret)) ||
	    stub_rule_for_plt(machine, elf, address, ret))
		return;
	if (is_entry_code(tables, address))
		ret->kind = RULE_OUTERMOST;
	else if (!rule_for_clone(tables, machine, address, ret) &&
		 !rule_from_section(machine, debug_frame(tables), address, ret) && is_return &&
		 is_context_start(tables, machine, (elf_vaddr){ address.value + 1 }))
		ret->flags |= RULE_CONTEXT_START;
}
