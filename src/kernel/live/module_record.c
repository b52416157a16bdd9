#include "kernel/live/module_record.h"

#include "base/containers/sort.h"

static struct symv_error *append_section(void *context, const char *name, uint64_t address)
{
	module_sections_append(context, &(struct module_section){ span_of_string(name), address });
	return NULL;
}

static bool is_still_loaded(const struct module_record *record)
{
	return live_module_instance(span_of_string(record->name)) == record->instance;
}

struct symv_error *module_record_read(struct module_record *record, struct span name, uint64_t instance, bool *ret_read)
{
	*record = (struct module_record){ .name = strndup((const char *)name.data, name.size), .instance = instance };
	if (!record->name)
		return error_no_memory();
	live_module_build_id(record->name, &record->build_id);
	scoped(buffer_release) struct buffer sections = { 0 };
	TRY(live_module_sections(record->name, append_section, &sections));
	*ret_read = is_still_loaded(record);
	return sections.size || sections.failed ? blob_from_buffer(&sections, &record->sections) : NULL;
}

/* While a module starts, its table also has its init sections' symbols, and the ones that it imports. */
struct divided_table {
	struct buffer resident;
	struct buffer init;
	uint64_t init_base;
};

static void divided_table_release(struct divided_table *table)
{
	buffer_release(&table->resident);
	buffer_release(&table->init);
}

static bool is_init_address(const struct keyed *sections, size_t count, uint64_t address)
{
	while (count && sections[count - 1].key > address)
		count--;
	return count && sections[count - 1].value;
}

static struct symv_error *divide_table(const struct module_record *record, struct divided_table *ret)
{
	auto_array ARRAY(struct keyed) sections = { 0 };
	struct span rest = blob_bytes(record->sections);
	for (struct module_section section; module_sections_next(&rest, &section);) {
		if (!array_append(&sections, (struct keyed){ section.address, module_section_is_init(section.name) }))
			return error_no_memory();
		if (span_is(section.name, ".init.text"))
			ret->init_base = section.address;
	}
	if (!sort_keyed(sections.items, sections.count))
		return error_no_memory();
	struct kallsyms_reader reader = { .rest = buffer_span(&record->table.lines) };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		bool is_init = is_init_address(sections.items, sections.count, line.address);
		if ((line.type | 0x20) != 'u')
			buffer_append(is_init ? &ret->init : &ret->resident, line.text);
	}
	return NULL;
}

static struct symv_error *describe_part(const struct description *to, struct kernel_module *module,
					struct buffer *lines, described_code *ret)
{
	auto_blob struct blob *blob = NULL;
	TRY(blob_from_buffer(lines, &blob));
	module->lines = blob;
	TRY(kernel_module_place(module));
	return kernel_describe_module(to, module, ret);
}

static struct symv_error *copy_code(const struct module_record *record, const struct kernel_output *output)
{
	auto_blob struct blob *code = NULL;
	TRY(kernel_output_read_code(output, record->text.start, record->text.size, &code));
	/* Its folder in sysfs goes before its memory does. */
	if (!code || !is_still_loaded(record))
		return NULL;
	return event_emit_content(output->sink, record->text.object, CONTENT_TEXT, code);
}

struct symv_error *module_record_describe(struct module_record *record, const struct kernel_output *output,
					  const struct description *to, bool with_init)
{
	scoped(divided_table_release) struct divided_table divided = { 0 };
	TRY(divide_table(record, &divided));
	struct kernel_module module = {
		.name = record->name,
		.base = record->table.base,
		.total_size = record->table.size,
		.build_id = live_build_id_span(&record->build_id),
		.sections = record->sections,
	};
	module_table_release(&record->table);
	TRY(describe_part(to, &module, &divided.resident, &record->text));
	TRY(copy_code(record, output));
	if (!with_init || !divided.init_base || divided.init.size == 0)
		return NULL;
	module.base = divided.init_base;
	module.total_size = 0;
	return describe_part(to, &module, &divided.init, &record->init);
}

void module_record_release(struct module_record *record)
{
	free(record->name);
	blob_unref(record->sections);
	module_table_release(&record->table);
	*record = (struct module_record){ 0 };
}
