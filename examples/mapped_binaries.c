/*
 * mapped_binaries [PIN_DIR]: prints "PID RANGE ID SOURCE NAME" for each executable file mapping on the machine.
 * SOURCE is as in exec_tracer.c.
 */
#include <bpf/bpf.h>
#include <stdio.h>

#include "common.h"
#include "file_event.h"

static _Alignas(8) const unsigned char program[] = {
#include "mapped_binaries.bpf.inc"
};

static void print_mapping(struct symv_file_table *table, const struct file_event *event)
{
	struct symv_file_id id = event->id;
	if (id.kind == SYMV_FILE_ID_UNKNOWN) {
		char path[128];
		snprintf(path, sizeof(path), "/proc/%llu/map_files/%llx-%llx", event->pid, event->start, event->end);
		check(symv_file_table_resolve(table, &event->key, path, &id));
	}
	printf("%llu %llx-%llx ", event->pid, event->start, event->end);
	print_file_id(&id);
	fputs(event->id.kind == SYMV_FILE_ID_UNKNOWN ? " key " : " bpf ", stdout);
	print_name(event->name);
	putchar('\n');
}

int main(int argc, char **argv)
{
	const char *pin_dir = argc > 1 ? argv[1] : "/sys/fs/bpf";
	struct symv_file_table *table;
	check(symv_file_table_create(pin_dir, &table));

	struct bpf_object *object = load_bpf_object(program, sizeof(program), pin_dir);
	struct bpf_link *link = bpf_program__attach(bpf_object__find_program_by_name(object, "list_mappings"));
	require(link, "attach");
	FILE *mappings = fdopen(bpf_iter_create(bpf_link__fd(link)), "r");
	require(mappings, "start the iterator");
	for (struct file_event event; fread(&event, sizeof(event), 1, mappings) == 1;)
		print_mapping(table, &event);
	require(!ferror(mappings), "read the iterator");

	fclose(mappings);
	bpf_link__destroy(link);
	bpf_object__close(object);
	symv_file_table_destroy(table);
	return 0;
}
