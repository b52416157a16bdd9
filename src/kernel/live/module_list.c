#include "kernel/live/module_list.h"

#include "base/time.h"
#include "kernel/live/files.h"

#define SETTLING_READS 8

struct symv_error *module_list_parse(struct module_list *list)
{
	struct span rest = buffer_span(&list->text);
	for (struct module_line line; modules_next(&rest, &line);)
		if (!array_append(&list->modules, (struct listed_module){ .line = line }))
			return error_no_memory();
	return NULL;
}

struct symv_error *module_list_read(struct module_list *ret)
{
	*ret = (struct module_list){ .time_ns = monotonic_ns() };
	if (!live_has_modules())
		return NULL;
	TRY(live_read_modules(&ret->text));
	ret->uevent_count = live_uevent_count();
	return module_list_parse(ret);
}

void module_list_find_instances(struct module_list *list)
{
	for (size_t i = 0; i < list->modules.count; i++)
		list->modules.items[i].instance = live_module_instance(list->modules.items[i].line.name);
}

struct symv_error *module_list_read_settled(struct module_list *ret)
{
	TRY(module_list_read(ret));
	module_list_find_instances(ret);
	for (int i = 0; i < SETTLING_READS; i++) {
		scoped(module_list_release) struct module_list again;
		TRY(module_list_read(&again));
		if (module_lists_agree(ret, &again))
			break;
		module_list_release(ret);
		*ret = again;
		again = (struct module_list){ 0 };
		module_list_find_instances(ret);
	}
	return NULL;
}

void module_list_release(struct module_list *list)
{
	buffer_release(&list->text);
	free(list->modules.items);
	*list = (struct module_list){ 0 };
}

/* A module's table shrinks once it has started, under the lock that /proc/modules takes, and so does its size. */
bool module_lists_agree(const struct module_list *a, const struct module_list *b)
{
	if (a->uevent_count != b->uevent_count || a->modules.count != b->modules.count)
		return false;
	for (size_t i = 0; i < a->modules.count; i++) {
		const struct module_line *left = &a->modules.items[i].line;
		const struct module_line *right = &b->modules.items[i].line;
		if (!span_equal(left->name, right->name) || left->base != right->base || left->size != right->size)
			return false;
	}
	return true;
}

const struct listed_module *module_list_find(const struct module_list *list, struct span name)
{
	for (size_t i = 0; i < list->modules.count; i++)
		if (span_equal(list->modules.items[i].line.name, name))
			return &list->modules.items[i];
	return NULL;
}
